#pragma once

#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.hpp"

namespace ringstream::fuzz {

/// One parser under test.
struct Target {
  std::string_view name;
  /// Returns whether the parser accepted the input. Throws if the parser breaks a promise, as by throwing an error
  /// that its callers do not expect.
  bool (*run)(Bytes input);
  /// Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

const std::vector<Target>& all_targets();

std::vector<Target> stream_targets();
std::vector<Target> chunk_targets();
std::vector<Target> published_targets();
std::vector<Target> zmtp_targets();
std::vector<Target> image_targets();
std::vector<Target> text_targets();
std::vector<Target> web_socket_targets();
std::vector<Target> pva_targets();
std::vector<Target> panda_targets();

/// Throws `std::logic_error` unless the promise holds.
void require(bool promise, std::source_location where = std::source_location::current());

/// Empty, or valid JSON in valid UTF-8.
void require_json(const std::string& text);

/// A message of several parts as one input, with a marker between them.
std::string joined_parts(std::span<const Buffer> parts);
/// Each in an allocation of its own, so that a sanitizer sees a read beyond it.
std::vector<Buffer> split_parts(Bytes input);

/// The lowest bytes of a number, lowest first.
std::string little_endian(std::uint64_t value, std::size_t bytes);

/// A file in memory, for parsers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(Bytes content = {});
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::string content() const;

 private:
  int descriptor_;
};

}  // namespace ringstream::fuzz
