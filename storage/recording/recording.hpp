#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.hpp"

// A stream as it came: every ZeroMQ message with its time of arrival. docs/reference/simulator.md has the format.

namespace ringstream {

struct RecordedMessage {
  /// Since the recording began.
  std::chrono::nanoseconds arrival{};
  /// Never empty.
  std::vector<Buffer> parts;
};

struct RecordingCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// Whether the file can be read and starts as a recording of any version does.
bool is_recording(const std::string& path);

class RecordingWriter {
 public:
  /// Throws `InputError` if the constructor would, as far as that shows without touching the file.
  static void check_target(const std::string& path, bool overwrite);

  /// Throws `InputError` if the file cannot be made, or exists and `overwrite` is false.
  RecordingWriter(std::string path, bool overwrite);

  /// Once this returns, the message outlives the process. Throws `IoError`.
  void append(std::chrono::nanoseconds arrival, std::span<const Bytes> parts);
  /// Waits for the disk. Throws `IoError`.
  void close();

 private:
  void write(Bytes bytes);
  void flush();

  std::string path_;
  std::unique_ptr<std::FILE, RecordingCloser> file_;
};

class RecordingReader {
 public:
  /// Throws `InputError` unless the file is a recording of a version that this program reads.
  explicit RecordingReader(std::string path);

  /// Nothing at the end of the file, or where it is cut short or damaged.
  std::optional<RecordedMessage> next();
  /// Why `next` stopped before the end; empty if it has not.
  [[nodiscard]] const std::string& damage() const { return damage_; }

 private:
  /// Throws `IoError`, before allocating, if the file does not have that much.
  Buffer read(std::uint64_t size);
  RecordedMessage read_message();

  std::string path_;
  std::unique_ptr<std::FILE, RecordingCloser> file_;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
  std::string damage_;
};

}  // namespace ringstream
