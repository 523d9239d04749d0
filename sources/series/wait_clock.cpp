#include "sources/series/wait_clock.hpp"

#include <algorithm>

namespace ringstream {

WaitClock::Clock::time_point WaitClock::now(Clock::time_point real) {
  // Under load some link is always busy with an image, but never with the same one for this long.
  constexpr std::chrono::milliseconds long_busy{10};
  Clock::time_point oldest = real;
  for (const Mark& mark : marks_) oldest = std::min(oldest, mark.since.load(std::memory_order_relaxed));
  settle(real - oldest > long_busy ? oldest : real, real);
  return real - left_out_;
}

void WaitClock::leave_out(Clock::time_point began, Clock::time_point real) {
  if (began > last_reading_) now(began);
  settle(began, real);
}

void WaitClock::settle(Clock::time_point counts_until, Clock::time_point real) {
  left_out_ += real - std::max(counts_until, last_reading_);
  last_reading_ = real;
}

}  // namespace ringstream
