#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "gpu/kernels/tile_layout.hpp"
#include "reduce/engine/tiled_plan.hpp"

namespace ringstream::gpu {

/// Longer runs would save atomic additions, but share the work less evenly among the warps.
inline constexpr std::size_t longest_scheduled_run = 32;

/// A matrix's runs in the order in which warps read them.
struct RunSchedule {
  /// Of `Step`.
  Buffer steps;
  std::vector<std::uint32_t> stream_starts;
};

RunSchedule schedule_runs(const TiledMatrix& matrix, TileLayout layout, ThreadPool& pool);

}  // namespace ringstream::gpu
