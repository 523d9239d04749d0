#include "gpu/pixel_table.hpp"

#include <limits>
#include <numeric>

#include "core/errors.hpp"

namespace ringstream::gpu {

PixelTable make_pixel_table(std::span<const TablePart> parts, TileLayout layout, ThreadPool& pool) {
  const std::size_t tiles = parts.front().matrix->tiles.size();
  std::vector<std::size_t> tile_starts(tiles + 1);
  for (std::size_t number = 0; number < tiles; ++number) {
    tile_starts[number + 1] = tile_starts[number];
    for (const TablePart& part : parts) tile_starts[number + 1] += part.matrix->tiles[number].pixel.size();
  }
  if (tile_starts.back() > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("the reductions have {} weights together; the GPU takes at most 2^32", tile_starts.back());
  }

  const PixelTable table{.first_entry = Buffer::allocate((tiles * layout.pixels() + 1) * sizeof(std::uint32_t)),
                         .entries = Buffer::allocate(tile_starts.back() * sizeof(PixelEntry))};
  const std::span first_entry = table.first_entry.as<std::uint32_t>();
  const std::span entries = table.entries.as<PixelEntry>();
  first_entry.back() = static_cast<std::uint32_t>(tile_starts.back());
  pool.for_each(tiles, [&](std::size_t number) {
    std::vector<std::uint32_t> next(layout.pixels());
    for (const TablePart& part : parts) {
      for (const std::uint16_t pixel : part.matrix->tiles[number].pixel) ++next[pixel];
    }
    std::exclusive_scan(next.begin(), next.end(), next.begin(), static_cast<std::uint32_t>(tile_starts[number]));
    std::copy(next.begin(), next.end(), first_entry.subspan(number * layout.pixels()).begin());
    for (const TablePart& part : parts) {
      const Tile& tile = part.matrix->tiles[number];
      for (const Run& run : tile.runs) {
        for (std::uint32_t entry = run.first_entry; entry < run.first_entry + run.length; ++entry) {
          entries[next[tile.pixel[entry]]++] = {tile.weight[entry], run.accumulator + part.accumulator_offset};
        }
      }
    }
  });
  return table;
}

}  // namespace ringstream::gpu
