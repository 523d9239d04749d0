#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "transport/message.hpp"

namespace ringstream {

/// A recording of messages that may have been meant for a file writer. A thread of its own writes it, so no caller
/// waits for the disk. Where that fails, the rest goes to a new file in the next folder. Thread-safe.
class RescueFile {
 public:
  /// `folders` is not empty. More than `most_waiting_bytes` are taken too, but count as strain.
  RescueFile(std::vector<std::string> folders, std::size_t most_waiting_bytes);
  /// Finishes, and gives each folder one more try.
  ~RescueFile() { finish(); }
  RescueFile(const RescueFile&) = delete;
  RescueFile& operator=(const RescueFile&) = delete;

  void append(WireMessage message);
  /// Nothing more will come.
  void finish();
  /// The same, and the file is removed.
  void discard();
  /// After either of those. False if the disk has yet to take it all.
  bool await_done(std::chrono::milliseconds longest);
  /// Until no more than half of `most_waiting_bytes` wait, or the disk fails.
  void await_room(std::chrono::milliseconds longest);

  /// The disk fails, lags, or has lost half of its free room to this file.
  [[nodiscard]] bool strained() const;
  /// The paths, and the last failure while messages still wait because of it.
  [[nodiscard]] std::string whereabouts() const;

 private:
  void run(const std::stop_token& stop);
  /// Until all is written. Throws `InputError` and `IoError`.
  void write_to(const std::string& path);

  const std::vector<std::string> folders_;
  const std::size_t most_waiting_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<WireMessage> waiting_;
  std::size_t waiting_bytes_ = 0;
  /// Those that hold messages, and last the one that is being written.
  std::vector<std::string> paths_;
  bool last_path_is_used_ = false;
  bool short_of_room_ = false;
  std::optional<std::string> failure_;
  bool finished_ = false;
  bool discarded_ = false;
  bool done_ = false;
  std::jthread thread_;
};

}  // namespace ringstream
