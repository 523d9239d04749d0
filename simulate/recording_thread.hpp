#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "storage/recording/recording.hpp"
#include "transport/message.hpp"

namespace ringstream {

/// Writes a recording on a thread of its own, so that a disk that is busy for a while does not hold back the detector.
class RecordingThread {
 public:
  static constexpr int most_waiting = 256;

  /// Throws as `RecordingWriter` does.
  RecordingThread(const std::string& path, bool overwrite);
  /// Still writes what waits.
  ~RecordingThread();
  RecordingThread(const RecordingThread&) = delete;
  RecordingThread& operator=(const RecordingThread&) = delete;

  // These throw what writing has thrown.
  /// Waits while the buffer is full.
  void append(std::chrono::nanoseconds arrival, WireMessage message);
  void check();
  void close();

 private:
  struct Waiting {
    std::chrono::nanoseconds arrival;
    WireMessage message;
  };

  void write_all();
  void finish();

  RecordingWriter writer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> waiting_;
  bool finishing_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace ringstream
