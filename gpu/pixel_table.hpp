#pragma once

#include "core/buffer.hpp"
#include "gpu/kernels/tile_layout.hpp"
#include "reduce/engine/tiled_plan.hpp"

namespace ringstream::gpu {

struct TablePart {
  const TiledMatrix* matrix;
  /// Added to each entry's accumulator: where the matrix's start, and its flags.
  std::uint32_t accumulator_offset;
};

/// Several matrices' entries, pixel after pixel.
struct PixelTable {
  /// Of uint32, for every pixel of every tile and one more.
  Buffer first_entry;
  /// Of `PixelEntry`.
  Buffer entries;
};

/// `parts` is not empty.
PixelTable make_pixel_table(std::span<const TablePart> parts, TileLayout layout, ThreadPool& pool);

}  // namespace ringstream::gpu
