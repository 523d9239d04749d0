#pragma once

#include "reduce/cpu/frame_totals.hpp"

namespace ringstream::cpu {

/// One thread's sums of a linear integration, over one stripe of up to `lanes` frames.
class StripeSums {
 public:
  /// Starts from zero. The arguments must stay alive.
  void start(const Integration& integration, const StripedMatrix& matrix, std::size_t stripe);

  [[nodiscard]] bool covers(std::size_t tile) const { return !matrix_->tiled.tiles[tile].runs.empty(); }

  // Three ways to add the 16-bit counts of a tile that it `covers`, all with the same result.
  void add_lanes(std::size_t tile, const InterleavedCounts& counts);
  void add_lane(std::size_t tile, std::size_t lane, const TileCounts& counts);
  void add_pixels(std::size_t tile, std::size_t lane, const TileCounts& counts, std::span<const std::uint16_t> nonzero);

  // Nearly every pixel of `add_pixels` would miss the cache twice. These start the first miss, and then the second.
  void prefetch_index(std::size_t tile, std::span<const std::uint16_t> nonzero) const;
  void prefetch_entries(std::size_t tile, std::span<const std::uint16_t> nonzero) const;

  /// Adds what the 16-bit counts leave out: exceptions and extrema.
  void add_remainder(std::size_t tile, std::size_t lane, const std::byte* pixels, const ScreenedTile& screened,
                     const PixelRule& rule);

  void add_to(std::size_t lane, AccumulatorTotals& totals) const;

 private:
  [[nodiscard]] LaneSums lane_sums();
  void add_wide(std::span<const PixelEntries::Entry> entries, std::int64_t count, std::span<FrameSums> sums) const;
  void add_flagged(std::span<const PixelEntries::Entry> entries, std::size_t pixel, std::span<FrameSums> sums) const;

  const Integration* integration_ = nullptr;
  const StripedMatrix* matrix_ = nullptr;
  std::span<const std::uint32_t> accumulators_;
  std::uint16_t floor_ = 0;
  /// [accumulator, lane]
  std::vector<std::int64_t> signal_;
  std::vector<std::int64_t> variance_;
  /// Empty until used.
  std::array<std::vector<FrameSums>, lanes> exceptions_;
  std::array<std::vector<CountRange>, lanes> ranges_;
};

}  // namespace ringstream::cpu
