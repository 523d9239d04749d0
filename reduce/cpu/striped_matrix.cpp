#include "reduce/cpu/striped_matrix.hpp"

#include <numeric>

namespace ringstream::cpu {
namespace {

/// Returns the accumulators that the tiles name, and makes the runs name places in that list.
std::vector<std::uint32_t> renumber_accumulators(std::span<Tile> tiles, std::size_t accumulators) {
  std::vector<std::uint32_t> number(accumulators, 0);
  for (const Tile& tile : tiles) {
    for (const Run& run : tile.runs) number[run.accumulator] = 1;
  }
  std::vector<std::uint32_t> used;
  for (std::uint32_t accumulator = 0; accumulator < accumulators; ++accumulator) {
    if (number[accumulator] == 0) continue;
    number[accumulator] = static_cast<std::uint32_t>(used.size());
    used.push_back(accumulator);
  }
  for (Tile& tile : tiles) {
    for (Run& run : tile.runs) run.accumulator = number[run.accumulator];
  }
  return used;
}

/// Runs are short, and the processor foresees a run's end only if it is as long as the one before.
void sort_runs_by_length(Tile& tile, Tile& unsorted) {
  unsorted = tile;
  std::sort(tile.runs.begin(), tile.runs.end(), [](Run left, Run right) { return left.length < right.length; });
  std::uint32_t placed = 0;
  for (Run& run : tile.runs) {
    std::copy_n(unsorted.pixel.begin() + run.first_entry, run.length, tile.pixel.begin() + placed);
    std::copy_n(unsorted.weight.begin() + run.first_entry, run.length, tile.weight.begin() + placed);
    run.first_entry = placed;
    placed += run.length;
  }
}

PixelEntries entries_by_pixel(const Tile& tile) {
  PixelEntries result;
  if (tile.runs.empty()) return result;
  // Starts as the end of each pixel's entries, and is counted down to their beginning.
  result.first.assign(tile_pixels + 1, 0);
  for (const std::uint16_t pixel : tile.pixel) ++result.first[pixel];
  std::partial_sum(result.first.begin(), result.first.end(), result.first.begin());
  result.entries.resize(tile.pixel.size());
  for (const Run& run : tile.runs) {
    for (std::uint32_t entry = run.first_entry; entry < run.first_entry + run.length; ++entry) {
      result.entries[--result.first[tile.pixel[entry]]] = {run.accumulator, tile.weight[entry]};
    }
  }
  return result;
}

}  // namespace

StripedMatrix stripe_matrix(const Integration& integration, const Mask& mask, const Stripes& stripes,
                            ThreadPool& pool) {
  StripedMatrix result;
  result.tiled = tile_matrix(integration, mask, {.tile_pixels = tile_pixels, .longest_run = tile_pixels}, pool);
  result.by_pixel.resize(result.tiled.tiles.size());
  result.accumulators_of_stripe.resize(stripes.count());
  pool.for_each(stripes.count(), [&](std::size_t stripe) {
    const std::size_t first = stripes.first_tile(stripe);
    const auto tiles = std::span(result.tiled.tiles).subspan(first, stripes.end_tile(stripe) - first);
    result.accumulators_of_stripe[stripe] = renumber_accumulators(tiles, result.tiled.accumulators.size());
    Tile scratch;
    for (std::size_t index = 0; index < tiles.size(); ++index) {
      sort_runs_by_length(tiles[index], scratch);
      result.by_pixel[first + index] = entries_by_pixel(tiles[index]);
    }
  });
  return result;
}

}  // namespace ringstream::cpu
