#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "core/buffer.hpp"

namespace ringstream {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// A negative number makes an empty one.
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] bool valid() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// The system's words for an `errno`.
std::string system_error_text(int number);

/// A file that we made. Failures throw `IoError`, with its path.
class NewFile {
 public:
  /// Nothing if the name is taken, be it by a symbolic link. `path` is for messages.
  static std::optional<NewFile> create_in(const Descriptor& folder, const std::string& name, std::string path);
  /// For a path that the user gave, so it throws `InputError`. Only an ordinary file is ever overwritten.
  static NewFile create(const std::string& path, bool overwrite);

  [[nodiscard]] const std::string& path() const { return path_; }
  void write(std::uint64_t offset, Bytes bytes);
  /// What lies past the end reads as zeros.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  /// Until it is closed, HDF5 programs can read it but cannot open it for writing.
  void keep_writers_out();
  /// A network file system may report a failed write only here.
  void close();
  void remove() noexcept;

 private:
  NewFile(Descriptor folder, std::string name, Descriptor file, std::string path)
      : folder_(std::move(folder)), name_(std::move(name)), file_(std::move(file)), path_(std::move(path)) {}

  Descriptor folder_;
  std::string name_;
  Descriptor file_;
  std::string path_;
};

}  // namespace ringstream
