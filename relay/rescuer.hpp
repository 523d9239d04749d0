#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "core/log.hpp"
#include "transport/message.hpp"

namespace ringstream {

/// Saves messages that the writer will not get, as recordings and on a thread of its own, and logs which they are.
/// While no disk takes them, they stay in memory. Thread-safe.
class Rescuer {
 public:
  struct Counts {
    /// All that it was given.
    std::uint64_t messages = 0;
    std::uint64_t files = 0;
    std::size_t unsaved_bytes = 0;
  };

  /// The folders are tried in turn.
  explicit Rescuer(std::vector<std::string> folders);

  /// Never waits. They get a file of their own, unless they are only the end of a series, which holds no data.
  void take(std::vector<SharedMessage> messages);
  [[nodiscard]] Counts counts() const;
  /// Makes a last attempt at what is unsaved, and returns whether nothing is lost. Call it once, after the last `take`.
  bool finish();

 private:
  struct UnsavedBatch {
    std::vector<SharedMessage> messages;
    std::size_t held_bytes = 0;
    bool logged = false;
  };

  void run(const std::stop_token& stop);
  /// Lets go of the lock meanwhile.
  bool save_oldest(std::unique_lock<std::mutex>& lock, bool last_attempt);
  bool write(const UnsavedBatch& batch, bool last_attempt);

  const std::vector<std::string> folders_;
  log::Throttle failure_log_;
  mutable std::mutex mutex_;
  std::condition_variable_any given_;
  std::deque<UnsavedBatch> unsaved_;
  Counts counts_;
  std::jthread thread_;
};

}  // namespace ringstream
