#include "core/arena.hpp"

#include <algorithm>

namespace ringstream {

Arena::Arena(Buffer block) : block_(std::move(block)), free_{{0, block_.size()}} {}

std::optional<Buffer> Arena::allocate(std::size_t size) {
  if (size >= block_.size()) return std::nullopt;
  constexpr std::size_t cache_line = 64;
  const std::size_t rounded = (size / cache_line + 1) * cache_line;
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(free_, [rounded](const auto& range) { return range.second >= rounded; });
  if (found == free_.end()) return std::nullopt;
  const auto [offset, room] = *found;
  free_.erase(found);
  if (room > rounded) free_.emplace(offset + rounded, room - rounded);
  lock.unlock();

  const auto give_back = [arena = shared_from_this(), at = offset, rounded](void*) { arena->release(at, rounded); };
  const std::span bytes = block_.bytes().subspan(offset, size);
  return Buffer(std::shared_ptr<void>(bytes.data(), give_back), bytes, block_.memory());
}

void Arena::release(std::size_t offset, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  auto after = free_.lower_bound(offset);
  if (after != free_.end() && after->first == offset + size) {
    size += after->second;
    after = free_.erase(after);
  }
  if (after != free_.begin()) {
    if (auto& [start, length] = *std::prev(after); start + length == offset) {
      length += size;
      return;
    }
  }
  free_.emplace_hint(after, offset, size);
}

}  // namespace ringstream
