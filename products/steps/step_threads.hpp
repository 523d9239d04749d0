#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "core/thread_pool.hpp"

namespace ringstream {

/// Lets a step spread a batch over several threads, which start with the first batch that is worth it. Each part of the
/// work gets a `Scratch` of its own, which must have no say in the results.
template <typename Scratch>
class StepThreads {
 public:
  /// `threads` is `GraphBuilder::threads`. Beyond 32, a batch has too few rows for each to be worth waking.
  explicit StepThreads(std::size_t threads)
      : threads_(std::min<std::size_t>(threads == 0 ? available_cores() : threads, 32)) {}

  /// Calls `body` with each index below `count`. `least` of them take long enough to wake a thread for: 100 µs or so.
  void for_each(std::size_t count, std::size_t least, const std::function<void(std::size_t, Scratch&)>& body) {
    const std::size_t parts = threads_ == 1 ? 1 : std::clamp<std::size_t>(count / least, 1, 4 * threads_);
    scratch_.resize(std::max(scratch_.size(), parts));
    const auto part = [&](std::size_t number) {
      for (std::size_t index = count * number / parts; index < count * (number + 1) / parts; ++index) {
        body(index, scratch_[number]);
      }
    };
    if (parts == 1) {
      part(0);
      return;
    }
    if (!pool_) pool_.emplace(threads_);
    pool_->for_each(parts, part);
  }

  [[nodiscard]] std::size_t threads() const { return threads_; }

 private:
  std::size_t threads_;
  std::optional<ThreadPool> pool_;
  std::vector<Scratch> scratch_;
};

}  // namespace ringstream
