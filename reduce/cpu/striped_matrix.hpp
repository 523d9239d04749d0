#pragma once

#include <vector>

#include "reduce/cpu/resources.hpp"
#include "reduce/engine/tiled_plan.hpp"

namespace ringstream::cpu {

/// A tile's entries pixel after pixel, for when few pixels matter.
struct PixelEntries {
  struct Entry {
    std::uint32_t accumulator;
    std::uint32_t weight;
  };

  /// Empty if the tile has no entry.
  std::vector<std::uint32_t> first;
  std::vector<Entry> entries;

  [[nodiscard]] std::span<const Entry> of(std::size_t pixel) const {
    return {entries.data() + first[pixel], entries.data() + first[pixel + 1]};
  }
};

/// A linear integration as the CPU sums it. Each stripe numbers from 0 the accumulators that it adds to, so that a
/// thread's own sums are few however many bins there are.
struct StripedMatrix {
  /// Its runs name accumulators by their number in the stripe.
  TiledMatrix tiled;
  std::vector<PixelEntries> by_pixel;
  /// For each stripe, the index in `tiled.accumulators` of each of its numbers.
  std::vector<std::vector<std::uint32_t>> accumulators_of_stripe;
};

StripedMatrix stripe_matrix(const Integration& integration, const Mask& mask, const Stripes& stripes, ThreadPool& pool);

}  // namespace ringstream::cpu
