#pragma once

#include <cstdint>
#include <optional>
#include <span>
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

  // These go on after a signal or a short transfer. A failure leaves its cause in `errno`.

  /// How many bytes there were before the file's end; nothing if it fails.
  [[nodiscard]] std::optional<std::size_t> read_at(std::uint64_t offset, std::span<std::byte> into) const;
  [[nodiscard]] bool write_at(std::uint64_t offset, Bytes bytes) const;

 private:
  int number_;
};

}  // namespace ringstream
