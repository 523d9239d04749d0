#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/thread_pool.hpp"
#include "reduce/engine/fixed_point.hpp"
#include "reduce/engine/plan.hpp"

namespace ringstream {

/// Entries of one tile that add to one accumulator.
struct Run {
  std::uint32_t accumulator;
  /// In the tile's `pixel` and `weight`.
  std::uint32_t first_entry;
  std::uint32_t length;
};

/// A matrix's entries for a range of consecutive pixels, run after run. Masked pixels have none.
struct Tile {
  std::vector<Run> runs;
  /// Counted from the tile's first.
  std::vector<std::uint16_t> pixel;
  std::vector<std::uint32_t> weight;
};

/// A linear integration in the integers of fixed_point.hpp.
struct TiledMatrix {
  std::vector<Tile> tiles;
  std::vector<Accumulator> accumulators;
  /// Bin b has the accumulators from `first_accumulator[b]` up to `first_accumulator[b + 1]`.
  std::vector<std::uint32_t> first_accumulator;
};

inline constexpr std::size_t max_tile_pixels = 16384;

struct Tiling {
  /// A power of two, up to `max_tile_pixels`.
  std::size_t tile_pixels;
  std::size_t longest_run;
};

/// The accumulators, and so the results, are the same for every tiling.
TiledMatrix tile_matrix(const Integration& integration, const Mask& mask, Tiling tiling, ThreadPool& pool);

}  // namespace ringstream
