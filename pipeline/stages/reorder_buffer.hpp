#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "core/thread_name.hpp"

namespace ringstream::stages {

/// Runs jobs on a thread of its own, in the order in which their places were reserved. Its length bounds the memory of
/// results: when the sinks are slow, frames wait compressed in the queue instead.
class ReorderBuffer {
 public:
  struct Place {
    std::function<void()> job;
    /// How many of the queue's entries the job stands for.
    std::size_t entries = 0;
  };

  ReorderBuffer(const char* thread_name, std::size_t length)
      : length_(length), thread_([this, thread_name] { run_jobs(thread_name); }) {}

  /// Waits for the jobs of all places.
  ~ReorderBuffer() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    ready_.notify_all();
  }

  /// Waits for room. The place stays valid until it is filled.
  Place& reserve() {
    std::unique_lock lock(mutex_);
    advanced_.wait(lock, [this] { return places_.size() < length_; });
    return places_.emplace_back();
  }

  void fill(Place& place, std::function<void()> job, std::size_t entries) {
    std::unique_lock lock(mutex_);
    place = {.job = std::move(job), .entries = entries};
    const bool first = &place == &places_.front();
    lock.unlock();
    if (first) ready_.notify_one();
  }

  /// The same, but a job whose turn has come runs on the caller's thread, which saves waking another.
  void run_or_fill(Place& place, std::function<void()> job, std::size_t entries) {
    std::unique_lock lock(mutex_);
    if (&place != &places_.front()) {
      place = {.job = std::move(job), .entries = entries};
      return;
    }
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    advance(entries);
    if (job_is_ready()) ready_.notify_one();
  }

  void wait_until_done(std::uint64_t entries) {
    std::unique_lock lock(mutex_);
    advanced_.wait(lock, [&] { return done_ >= entries; });
  }

 private:
  [[nodiscard]] bool job_is_ready() const { return places_.empty() ? closed_ : places_.front().job != nullptr; }

  void advance(std::size_t entries) {
    done_ += entries;
    places_.pop_front();
    advanced_.notify_all();
  }

  void run_jobs(const char* thread_name) {
    name_this_thread(thread_name);
    std::unique_lock lock(mutex_);
    while (true) {
      ready_.wait(lock, [this] { return job_is_ready(); });
      if (places_.empty()) return;
      Place& place = places_.front();
      lock.unlock();
      // Its memory is freed outside the lock, too.
      std::exchange(place.job, nullptr)();
      lock.lock();
      advance(place.entries);
    }
  }

  const std::size_t length_;
  std::mutex mutex_;
  std::condition_variable ready_;
  std::condition_variable advanced_;
  std::deque<Place> places_;
  std::uint64_t done_ = 0;
  bool closed_ = false;
  std::jthread thread_;
};

}  // namespace ringstream::stages
