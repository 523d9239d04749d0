#include "simulate/recording_thread.hpp"

namespace ringstream {

RecordingThread::RecordingThread(const std::string& path, bool overwrite)
    : writer_(path, overwrite), thread_([this] { write_all(); }) {}

RecordingThread::~RecordingThread() { finish(); }

void RecordingThread::append(std::chrono::nanoseconds arrival, WireMessage message) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.size() < most_waiting || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  waiting_.push_back({arrival, std::move(message)});
  changed_.notify_all();
}

void RecordingThread::check() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void RecordingThread::close() {
  finish();
  check();
  writer_.close();
}

void RecordingThread::finish() {
  {
    const std::scoped_lock lock(mutex_);
    finishing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void RecordingThread::write_all() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [this] { return !waiting_.empty() || finishing_; });
    if (waiting_.empty()) return;
    // Adding to a deque moves none of its elements.
    const Waiting& next = waiting_.front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      writer_.append(next.arrival, next.message.parts);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    waiting_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace ringstream
