#pragma once

#include <memory>

#include "core/image.hpp"
#include "reduce/cpu/kernels.hpp"

namespace ringstream::cpu {

/// A thread's working memory for tiles. It stays in that core's cache from task to task.
struct TileScratch {
  alignas(64) std::array<std::byte, tile_pixels * sizeof(std::uint32_t)> pixels;
  std::array<ScreenedTile, lanes> screened;
  InterleavedCounts interleaved;
  std::array<TileIndices, lanes> indices;
  std::array<std::uint8_t, tile_pixels> padded_mask;

  static TileScratch& of_this_thread() {
    thread_local const auto scratch = std::make_unique<TileScratch>();
    return *scratch;
  }

  /// A whole tile's mask, which covers what lies beyond the frame.
  const std::uint8_t* mask_of(const Mask& mask, std::size_t tile) {
    const auto rest = std::span(mask.values).subspan(tile * tile_pixels);
    if (rest.size() >= tile_pixels) return rest.data();
    std::fill(std::copy(rest.begin(), rest.end(), padded_mask.begin()), padded_mask.end(), 1);
    return padded_mask.data();
  }
};

/// The 16-bit counts above a cut that is not negative are those above this.
inline std::uint16_t threshold_for(double cut) {
  return cut < 0xffff ? static_cast<std::uint16_t>(std::max(cut, 0.0)) : 0xffff;
}

}  // namespace ringstream::cpu
