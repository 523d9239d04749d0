#pragma once

#include <deque>

#include "reduce/cpu/frame_totals.hpp"
#include "reduce/cpu/wave.hpp"

namespace ringstream::cpu {

/// Takes a wave of integer frames, tile by tile, through the plan's linear integrations and statistics.
struct TilePass {
  const Plan& plan;
  const PreparedPlan& prepared;
  const PixelRule& rule;
  Wave& wave;
  /// One for each frame of the wave, and reset.
  std::deque<FrameTotals>& totals;

  void run(ThreadPool& threads) const;
};

}  // namespace ringstream::cpu
