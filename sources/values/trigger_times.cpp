#include "sources/values/trigger_times.hpp"

#include <algorithm>
#include <cmath>

namespace ringstream {

TriggerTimes::Match TriggerTimes::compare(const Frame& frame, double capture) {
  constexpr std::uint64_t agreements_for_trust = 3;
  constexpr double jitter = 5e-6;
  constexpr double drift = 1e-4;
  constexpr double rounding = 1e-9;
  if (is_unusable_ || std::isnan(frame.time) || std::isnan(capture)) return Match::together;
  if (last_) {
    const double passed = frame.time - last_->frame.time;
    const double period = passed / static_cast<double>(frame.number - last_->frame.number);
    const double ahead = capture - last_->capture - passed;
    // The box may capture as an exposure begins or as it ends.
    const double longer =
        std::isfinite(frame.exposure - last_->frame.exposure) ? frame.exposure - last_->frame.exposure : 0;
    const double off = ahead - std::clamp(ahead, std::min(longer, 0.0), std::max(longer, 0.0));
    const bool agrees = std::abs(off) <= std::min(jitter + drift * passed, period_ / 4);
    const bool is_slip = passed > 0 && agreements_ >= agreements_for_trust && std::abs(off) > period_ / 2;
    if (passed > 0 && agrees) {
      is_measured_ = is_measured_ || (agreements_ > 0 && std::abs(period - period_) > rounding);
      period_ = std::min(period_, period);
      ++agreements_;
    } else if (!is_searching_ && !is_slip) {
      is_unusable_ = true;
    } else if (is_searching_ || is_measured_ || off < 0) {
      is_searching_ = true;
      return off < 0 ? Match::capture_is_earlier : Match::frame_is_earlier;
    }
  }
  is_searching_ = false;
  last_ = {frame, capture};
  return Match::together;
}

}  // namespace ringstream
