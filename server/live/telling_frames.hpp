#pragma once

#include "server/live/history.hpp"

namespace ringstream::live {

struct TellingFrame {
  std::uint64_t frame = 0;
  /// How far it lies beyond the rows around its own, in units of their scatter. Noise gives less than about 1.
  double surprise = -std::numeric_limits<double>::infinity();
};

/// Adds for each row of the history the frames, from `first` to `last`, that stand out most in the waterfall and in the
/// trends. Those are the ones that a user will click on. The rows must count frames.
void add_telling_frames(const History& history, std::uint64_t first, std::uint64_t last,
                        std::vector<TellingFrame>& found);

}  // namespace ringstream::live
