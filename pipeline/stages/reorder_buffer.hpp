#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "pipeline/stages/job.hpp"

namespace ringstream::stages {

/// Puts jobs that finish in any order back into the order in which they began. Its length bounds the memory of
/// results: when the sinks are slow, frames wait compressed in the queue instead.
class ReorderBuffer {
 public:
  struct Place {
    std::optional<Job> job;
    /// How many of the queue's entries the job stands for.
    std::size_t entries = 0;
  };

  explicit ReorderBuffer(std::size_t length) : length_(length) {}

  /// Waits for room. The place stays valid until it is filled.
  Place& reserve() {
    std::unique_lock lock(mutex_);
    advanced_.wait(lock, [this] { return places_.size() < length_; });
    return places_.emplace_back();
  }

  void fill(Place& place, Job job, std::size_t entries) {
    std::unique_lock lock(mutex_);
    place = {.job = std::move(job), .entries = entries};
    const bool first = &place == &places_.front();
    lock.unlock();
    if (first) ready_.notify_one();
  }

  /// Calls `deliver` with each job in turn, until the buffer is closed.
  template <typename Deliver>
  void deliver_all(Deliver deliver) {
    std::unique_lock lock(mutex_);
    while (true) {
      ready_.wait(lock, [this] { return places_.empty() ? closed_ : places_.front().job.has_value(); });
      if (places_.empty()) return;
      Place& place = places_.front();
      lock.unlock();
      deliver(std::move(*place.job));
      lock.lock();
      delivered_ += place.entries;
      places_.pop_front();
      advanced_.notify_all();
    }
  }

  void wait_until_delivered(std::uint64_t entries) {
    std::unique_lock lock(mutex_);
    advanced_.wait(lock, [&] { return delivered_ >= entries; });
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    ready_.notify_all();
  }

 private:
  const std::size_t length_;
  std::mutex mutex_;
  std::condition_variable ready_;
  std::condition_variable advanced_;
  std::deque<Place> places_;
  std::uint64_t delivered_ = 0;
  bool closed_ = false;
};

}  // namespace ringstream::stages
