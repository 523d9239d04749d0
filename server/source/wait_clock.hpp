#pragma once

#include <atomic>
#include <chrono>
#include <vector>

namespace ringstream {

/// The time by which waits for a message run out. It stands still while the service itself keeps messages from coming:
/// while the pipeline holds the links back, or a link is long busy with one, such as a start with large masks.
/// The links' marks need no lock; all else needs the same one.
class WaitClock {
 public:
  using Clock = std::chrono::steady_clock;

  /// Marks a link as having a message in hand, until `put_down` or its own end.
  class InHand {
   public:
    InHand(WaitClock& clock, std::size_t link, Clock::time_point since) : clock_(clock), link_(link) {
      clock.marks_[link].since.store(since, std::memory_order_relaxed);
    }
    ~InHand() { clock_.put_down(link_); }
    InHand(const InHand&) = delete;
    InHand& operator=(const InHand&) = delete;

   private:
    WaitClock& clock_;
    std::size_t link_;
  };

  explicit WaitClock(std::size_t links) : marks_(links) {}

  /// Never runs backwards.
  Clock::time_point now(Clock::time_point real = Clock::now());
  void put_down(std::size_t link) { marks_[link].since.store(Clock::time_point::max(), std::memory_order_relaxed); }
  /// The time from `began` until `real` does not count.
  void leave_out(Clock::time_point began, Clock::time_point real = Clock::now());

 private:
  /// A cache line each, since every link writes its own for every message.
  struct alignas(64) Mark {
    std::atomic<Clock::time_point> since = Clock::time_point::max();
  };

  void settle(Clock::time_point counts_until, Clock::time_point real);

  std::vector<Mark> marks_;
  Clock::duration left_out_{};
  /// Earlier time is settled.
  Clock::time_point last_reading_;
};

}  // namespace ringstream
