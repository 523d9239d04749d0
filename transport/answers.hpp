#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "transport/tcp.hpp"

namespace ringstream {

/// What a receiver sends to its sender. For one thread.
class Answers {
 public:
  /// `still_reading` is due this often.
  static constexpr std::chrono::milliseconds reading_interval{25};

  /// `socket` must outlive it.
  explicit Answers(const tcp::Descriptor& socket) : socket_(socket) {}

  /// Removes from `text` what was sent. False if the connection has failed.
  bool send(std::string& text);

  /// A sender with heartbeats drops the connection, and its queue, if one lies unanswered behind messages that are held
  /// back. So a thread answers unasked from now on, whenever `still_reading` is overdue. Only such a sender may get
  /// that: a machine whose program has closed the socket discards what is unsent upon any bytes from us.
  void answer_heartbeats_unasked();
  void still_reading() { reading_.store(true, std::memory_order_relaxed); }

 private:
  bool send_some(std::string& text) const;
  void keep_answering(const std::stop_token& stop);

  const tcp::Descriptor& socket_;
  std::atomic<bool> reading_ = true;
  std::mutex mutex_;
  // At most one of the two threads has sent only some of its bytes.
  bool caller_unfinished_ = false;
  std::string unasked_rest_;
  std::jthread thread_;
};

}  // namespace ringstream
