#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace ringstream {

/// Tells by a detector's clock and a PandABox's whether a frame and a capture are of one trigger. It does so only once
/// the two have kept time to microseconds, since times that software has stamped would spoil a count that is right.
class TriggerTimes {
 public:
  enum class Match : std::uint8_t { together, capture_is_earlier, frame_is_earlier };

  /// Either number may be NaN.
  struct Frame {
    std::uint64_t number = 0;
    double time = std::numeric_limits<double>::quiet_NaN();
    double exposure = 0;
  };

  /// For the next frame and the next capture. They are `together` unless the clocks show otherwise.
  Match compare(const Frame& frame, double capture);
  /// The box's clock begins anew.
  void restart() { last_.reset(); }
  /// The last two were not together.
  [[nodiscard]] bool is_searching() const { return is_searching_; }

 private:
  struct Pair {
    Frame frame;
    double capture = 0;
  };

  std::optional<Pair> last_;
  std::uint64_t agreements_ = 0;
  /// The shortest time from one frame to the next.
  double period_ = std::numeric_limits<double>::infinity();
  /// Times that are exactly even may have been worked out from the frames' numbers, and would hide a pause.
  bool is_measured_ = false;
  bool is_unusable_ = false;
  bool is_searching_ = false;
};

}  // namespace ringstream
