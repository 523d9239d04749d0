#include "gpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "core/errors.hpp"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {
namespace {

/// One of `steps` sizes between two powers of two, so that a block fits later requests too.
std::size_t rounded_size(std::size_t size, std::size_t steps) {
  constexpr std::size_t smallest = std::size_t{64} << 10U;
  constexpr std::size_t largest_step = std::size_t{256} << 20U;
  const std::size_t step = std::clamp(std::bit_floor(size) / steps, smallest, largest_step);
  return (size + step - 1) / step * step;
}

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;

/// The driver's own pinned memory is in small pages, which it clears under a lock that holds up every worker's batch.
/// Empty where the system does not allow this.
Buffer pin_huge_pages(int ordinal, std::size_t size) {
  const std::size_t mapped = size + huge_page_bytes;
  void* const start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  const std::shared_ptr<void> mapping(start, [mapped](void* whole) { munmap(whole, mapped); });
  const std::span bytes(static_cast<std::byte*>(start) + -reinterpret_cast<std::uintptr_t>(start) % huge_page_bytes,
                        size);
  // After a fork, a write could move a page away from where the card reads it.
  if (madvise(start, mapped, MADV_DONTFORK) != 0) return {};
  madvise(bytes.data(), size, MADV_HUGEPAGE);
  constexpr std::size_t small_page_bytes = 4096;
  for (std::size_t offset = 0; offset < size; offset += small_page_bytes) bytes[offset] = {};

  int same_addresses = 0;
  cudaDeviceGetAttribute(&same_addresses, cudaDevAttrCanUseHostPointerForRegisteredMem, ordinal);
  if (same_addresses == 0 ||
      cudaHostRegister(bytes.data(), size, cudaHostRegisterPortable | cudaHostRegisterMapped) != cudaSuccess) {
    cudaGetLastError();
    return {};
  }
  const auto unpin = [ordinal, mapping](void* block) {
    const DeviceScope freeing(ordinal);
    // As `cudaFreeHost` does.
    cudaDeviceSynchronize();
    cudaHostUnregister(block);
  };
  return {std::shared_ptr<void>(bytes.data(), unpin), bytes, Memory::host};
}

}  // namespace

Buffer allocate_memory(int ordinal, Memory memory, std::size_t size) {
  if (size == 0) return {nullptr, {}, memory};
  const DeviceScope scope(ordinal);
  const bool on_device = memory == Memory::device;
  if (!on_device && size >= huge_page_bytes) {
    if (Buffer pinned = pin_huge_pages(ordinal, size); !pinned.empty()) return pinned;
  }
  void* address = nullptr;
  check(on_device ? cudaMalloc(&address, size) : cudaHostAlloc(&address, size, cudaHostAllocPortable),
        fmt::format("allocating {} MiB of {} memory", (size >> 20U) + 1, on_device ? "its" : "pinned host"));
  const std::shared_ptr<void> owner(address, [ordinal, on_device](void* block) {
    const DeviceScope freeing(ordinal);
    on_device ? cudaFree(block) : cudaFreeHost(block);
  });
  return {owner, {static_cast<std::byte*>(address), size}, memory};
}

Buffer MemoryPool::allocate(std::size_t size) {
  if (size == 0) return {nullptr, {}, memory_};
  Buffer block = take_or_make(rounded_size(size, 4));
  const std::span bytes = block.bytes().first(size);
  const auto give_back = [pool = shared_from_this(), block = std::move(block)](void*) mutable {
    pool->release(std::move(block));
  };
  return {std::shared_ptr<void>(bytes.data(), give_back), bytes, memory_};
}

std::shared_ptr<void> MemoryPool::adopt(Bytes block) {
  const DeviceScope scope(ordinal_);
  void* const address = const_cast<std::byte*>(block.data());
  check(cudaHostRegister(address, block.size(),
                         cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterReadOnly),
        "pinning shared memory");
  const std::shared_ptr<void> pin(address, [pool = shared_from_this()](void* start) {
    std::unique_lock lock(pool->mutex_);
    pool->block_sizes_.erase(static_cast<const std::byte*>(start));
    lock.unlock();
    const DeviceScope unpinning(pool->ordinal_);
    cudaHostUnregister(start);
  });
  const std::scoped_lock lock(mutex_);
  block_sizes_[block.data()] = block.size();
  return pin;
}

Buffer MemoryPool::take_or_make(std::size_t size) {
  std::unique_lock lock(mutex_);
  for (auto fitting = idle_by_size_.lower_bound(size); fitting != idle_by_size_.upper_bound(2 * size); ++fitting) {
    std::vector<Buffer>& idle = fitting->second;
    if (idle.empty()) continue;
    Buffer block = std::move(idle.back());
    idle.pop_back();
    idle_bytes_ -= block.size();
    return block;
  }
  lock.unlock();
  Buffer block;
  try {
    block = allocate_memory(ordinal_, memory_, size);
  } catch (const DeviceError&) {
    free_idle_blocks();
    block = allocate_memory(ordinal_, memory_, size);
  }
  lock.lock();
  block_sizes_[block.data()] = size;
  return block;
}

void MemoryPool::release(Buffer block) noexcept {
  const std::scoped_lock lock(mutex_);
  if (idle_bytes_ + block.size() > most_idle_bytes) {
    block_sizes_.erase(block.data());
    return;
  }
  idle_bytes_ += block.size();
  idle_by_size_[block.size()].push_back(std::move(block));
}

void MemoryPool::free_idle_blocks() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [size, blocks] : idle_by_size_) {
    for (const Buffer& block : blocks) block_sizes_.erase(block.data());
  }
  idle_by_size_.clear();
  idle_bytes_ = 0;
}

Bytes MemoryPool::block_around(Bytes bytes) const {
  const std::scoped_lock lock(mutex_);
  auto after = block_sizes_.upper_bound(bytes.data());
  if (after == block_sizes_.begin()) return {};
  const auto [start, size] = *--after;
  const auto offset = reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(start);
  return offset + bytes.size() <= size ? Bytes(start, size) : Bytes();
}

Buffer Workspace::reserve(std::size_t size) {
  if (size > buffer_.size()) {
    buffer_ = {};
    buffer_ = allocate_memory(ordinal_, memory_, rounded_size(size, 1));
  }
  return buffer_.slice(0, size);
}

}  // namespace ringstream::gpu
