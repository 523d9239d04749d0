#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace ringstream {

/// The cores that this process may use.
std::size_t available_cores();

/// Runs loops on a fixed set of threads. Several loops may run at once, and one may start another.
class ThreadPool {
 public:
  /// The thread that starts a loop works on it too, and counts as one of `threads`. 0 means all cores.
  explicit ThreadPool(std::size_t threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  [[nodiscard]] std::size_t threads() const;

  /// Calls `body` with each index below `count` and returns when all are done. Rethrows the first exception.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringstream
