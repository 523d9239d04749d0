#include "core/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/stop_scope.hpp"

namespace ringstream {
namespace {

struct Loop {
  std::size_t count;
  const std::function<void(std::size_t)>& body;
  std::atomic<std::size_t> next = 0;
  std::size_t helpers = 0;
  std::exception_ptr failure;
  const std::stop_token* stop = StopScope::current();
};

}  // namespace

std::size_t available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<std::size_t>(CPU_COUNT(&allowed));
  return std::max(1U, std::thread::hardware_concurrency());
}

struct ThreadPool::State {
  std::mutex mutex;
  std::condition_variable work_arrived;
  std::condition_variable helper_left;
  std::deque<Loop*> open_loops;
  bool stopping = false;
  std::vector<std::jthread> helpers;

  void drain(Loop& loop) {
    try {
      const StopScope scope(loop.stop);
      for (std::size_t index = loop.next++; index < loop.count; index = loop.next++) {
        StopScope::check();
        loop.body(index);
      }
    } catch (...) {
      loop.next = loop.count;
      const std::scoped_lock lock(mutex);
      if (!loop.failure) loop.failure = std::current_exception();
    }
  }

  void help() {
    std::unique_lock lock(mutex);
    while (true) {
      work_arrived.wait(lock, [this] { return stopping || !open_loops.empty(); });
      if (stopping) return;
      Loop& loop = *open_loops.front();
      ++loop.helpers;
      lock.unlock();
      drain(loop);
      lock.lock();
      std::erase(open_loops, &loop);
      if (--loop.helpers == 0) helper_left.notify_all();
    }
  }

  ~State() {
    const std::scoped_lock lock(mutex);
    stopping = true;
    work_arrived.notify_all();
  }
};

ThreadPool::ThreadPool(std::size_t threads) : state_(std::make_unique<State>()) {
  const std::size_t total = threads == 0 ? available_cores() : threads;
  for (std::size_t index = 1; index < total; ++index) {
    state_->helpers.emplace_back([state = state_.get()] { state->help(); });
  }
}

ThreadPool::~ThreadPool() = default;

std::size_t ThreadPool::threads() const { return state_->helpers.size() + 1; }

void ThreadPool::for_each(std::size_t count, const std::function<void(std::size_t)>& body) {
  Loop loop{.count = count, .body = body};
  if (count > 1 && threads() > 1) {
    const std::scoped_lock lock(state_->mutex);
    state_->open_loops.push_back(&loop);
    state_->work_arrived.notify_all();
  }
  state_->drain(loop);
  std::unique_lock lock(state_->mutex);
  std::erase(state_->open_loops, &loop);
  state_->helper_left.wait(lock, [&loop] { return loop.helpers == 0; });
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace ringstream
