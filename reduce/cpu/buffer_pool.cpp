#include "reduce/cpu/buffer_pool.hpp"

#include <bit>
#include <deque>
#include <mutex>
#include <new>

#include "reduce/cpu/pixels.hpp"

namespace ringstream::cpu {
namespace {

constexpr std::align_val_t pooled_alignment{256};
constexpr std::size_t smallest_pooled_bytes = std::size_t{64} << 10U;
constexpr std::size_t most_idle_bytes = std::size_t{1} << 30U;

struct AlignedDelete {
  void operator()(std::byte* memory) const { ::operator delete(memory, pooled_alignment); }
};
using AlignedMemory = std::unique_ptr<std::byte, AlignedDelete>;

AlignedMemory allocate_aligned(std::size_t bytes) {
  return AlignedMemory(static_cast<std::byte*>(::operator new(bytes, pooled_alignment)));
}

}  // namespace

struct BufferPool::Shelf {
  struct Idle {
    AlignedMemory memory;
    std::size_t capacity;
  };

  std::mutex mutex;
  /// The longest unused first.
  std::deque<Idle> idle;
  std::size_t idle_bytes = 0;

  AlignedMemory take(std::size_t capacity) {
    const std::scoped_lock lock(mutex);
    const auto found =
        std::find_if(idle.rbegin(), idle.rend(), [&](const Idle& one) { return one.capacity == capacity; });
    if (found == idle.rend()) return allocate_aligned(capacity);
    AlignedMemory memory = std::move(found->memory);
    idle.erase(std::next(found).base());
    idle_bytes -= capacity;
    return memory;
  }

  void put(AlignedMemory memory, std::size_t capacity) {
    if (capacity > most_idle_bytes) return;
    const std::scoped_lock lock(mutex);
    idle.push_back({std::move(memory), capacity});
    for (idle_bytes += capacity; idle_bytes > most_idle_bytes; idle.pop_front()) idle_bytes -= idle.front().capacity;
  }
};

BufferPool::BufferPool() : shelf_(std::make_shared<Shelf>()) {}

Buffer BufferPool::allocate(std::size_t bytes) const {
  if (bytes < smallest_pooled_bytes) {
    const std::shared_ptr<std::byte> owner = allocate_aligned(bytes);
    return {owner, {owner.get(), bytes}};
  }
  // Four sizes to each doubling, so that batches of varying length share buffers.
  const std::size_t step = std::bit_floor(bytes) / 4;
  const std::size_t capacity = divide_up(bytes, step) * step;
  const auto give_back = [home = std::weak_ptr(shelf_), capacity](std::byte* address) {
    AlignedMemory memory(address);
    if (const auto shelf = home.lock()) shelf->put(std::move(memory), capacity);
  };
  const std::shared_ptr<std::byte> owner(shelf_->take(capacity).release(), give_back);
  return {owner, {owner.get(), bytes}};
}

}  // namespace ringstream::cpu
