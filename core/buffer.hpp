#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

namespace ringstream {

using Bytes = std::span<const std::byte>;

enum class Memory : std::uint8_t { host, device };

/// A share in a range of memory, which lives as long as any copy or slice does. Copies see the same bytes.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<void> owner, std::span<std::byte> bytes, Memory memory = Memory::host)
      : owner_(std::move(owner)), bytes_(bytes), memory_(memory) {}

  /// Uninitialised host memory.
  static Buffer allocate(std::size_t size) {
    const std::shared_ptr<std::byte[]> owner(new std::byte[size]);
    return {owner, {owner.get(), size}};
  }

  template <typename T>
  static Buffer copy_of(std::span<const T> values) {
    Buffer copy = allocate(values.size_bytes());
    if (!values.empty()) std::memcpy(copy.data(), values.data(), values.size_bytes());
    return copy;
  }

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  [[nodiscard]] Memory memory() const { return memory_; }
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  template <typename T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t size) const {
    return {owner_, bytes_.subspan(offset, size), memory_};
  }

 private:
  std::shared_ptr<void> owner_;
  std::span<std::byte> bytes_;
  Memory memory_ = Memory::host;
};

}  // namespace ringstream
