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

  /// Marks a link as busy with a message, until `mark_idle` or its own end.
  class Busy {
   public:
    Busy(WaitClock& clock, std::size_t link, Clock::time_point since) : clock_(clock), link_(link) {
      clock.marks_[link].since.store(since, std::memory_order_relaxed);
    }
    ~Busy() { clock_.mark_idle(link_); }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    WaitClock& clock_;
    std::size_t link_;
  };

  explicit WaitClock(std::size_t links) : marks_(links) {}

  /// Never runs backwards.
  Clock::time_point now(Clock::time_point real = Clock::now());
  void mark_idle(std::size_t link) { marks_[link].since.store(Clock::time_point::max(), std::memory_order_relaxed); }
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
