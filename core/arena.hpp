#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/buffer.hpp"

namespace ringstream {

/// Hands out ranges of one block, always the lowest that fits. So few pages are used, which stay in the cache, and
/// ranges taken one after the other tend to be neighbours. Thread-safe. Ranges keep the arena alive.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  explicit Arena(Buffer block);

  /// Nothing if no free range is large enough.
  std::optional<Buffer> allocate(std::size_t size);

 private:
  void release(std::size_t offset, std::size_t size);

  const Buffer block_;
  std::mutex mutex_;
  /// Sizes by offset. No two touch.
  std::map<std::size_t, std::size_t> free_;
};

}  // namespace ringstream
