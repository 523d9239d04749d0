#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/buffer.hpp"

namespace ringstream::gpu {

/// Device memory, or pinned host memory, straight from the driver. Throws `DeviceError`.
Buffer allocate_memory(int ordinal, Memory memory, std::size_t size);

/// Keeps released blocks for the next request, since allocating takes milliseconds and freeing stalls the whole card.
/// Thread-safe. Buffers keep their pool alive.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(int ordinal, Memory memory) : ordinal_(ordinal), memory_(memory) {}

  Buffer allocate(std::size_t size);

  /// Pins host memory that is not ours to write to or to free, and counts it as a block while the result lives.
  std::shared_ptr<void> adopt(Bytes block);

  /// The whole block that holds these bytes, or nothing if they are not the pool's.
  [[nodiscard]] Bytes block_around(Bytes bytes) const;

 private:
  static constexpr std::size_t most_idle_bytes = std::size_t{4} << 30U;

  Buffer take_or_make(std::size_t size);
  void release(Buffer block) noexcept;
  void free_idle_blocks();

  int ordinal_;
  Memory memory_;
  mutable std::mutex mutex_;
  std::map<std::size_t, std::vector<Buffer>> idle_by_size_;
  std::size_t idle_bytes_ = 0;
  std::map<const std::byte*, std::size_t> block_sizes_;
};

/// A worker's own memory for one purpose. It only grows, so the steady state allocates nothing.
class Workspace {
 public:
  Workspace(int ordinal, Memory memory) : ordinal_(ordinal), memory_(memory) {}

  /// Growing discards the contents, and waits until the card has done with them.
  Buffer reserve(std::size_t size);
  [[nodiscard]] const Buffer& whole() const { return buffer_; }

  template <typename T>
  std::span<T> array(std::size_t count) {
    return reserve(count * sizeof(T)).template as<T>();
  }

 private:
  int ordinal_;
  Memory memory_;
  Buffer buffer_;
};

}  // namespace ringstream::gpu
