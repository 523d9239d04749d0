#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "transport/sender_connection.hpp"

namespace ringstream {

/// A thread that serves one of a consumer's several connections, since one core's copies fill only one.
class LinkPump {
 public:
  using Clock = std::chrono::steady_clock;

  /// The pumps of one supply that have nothing to write. They borrow in turn. Thread-safe.
  class Line {
   public:
    /// The supply may have more.
    void wake();

   private:
    friend LinkPump;

    /// Returns whether it is the first.
    bool join(LinkPump& pump);
    void leave(const LinkPump& pump);

    std::mutex mutex_;
    std::deque<LinkPump*> pumps_;
  };

  /// Until it is destroyed, others may use only the connection's socket and age. Its thread calls `failed` if the
  /// connection ends. Throws `IoError`.
  LinkPump(SenderConnection& connection, Line& line, std::string name, std::function<void()> failed);

  /// Throws what has ended the connection, if anything has.
  void check() const;
  [[nodiscard]] Clock::time_point last_turn() const { return last_turn_; }

 private:
  void run(const std::stop_token& stop);
  void take_turn();
  void wake();

  SenderConnection& connection_;
  Line& line_;
  const std::string name_;
  const std::function<void()> on_failure_;
  const Descriptor wake_event_;
  std::atomic<bool> wants_waking_ = false;
  std::atomic<Clock::time_point> last_turn_ = Clock::now();
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::jthread thread_;
};

}  // namespace ringstream
