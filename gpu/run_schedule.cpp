#include "gpu/run_schedule.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace ringstream::gpu {
namespace {

/// A quad's frames take every eighth bank, so two quads collide if their words are equal modulo this.
constexpr std::uint32_t bank_groups = 8;

std::uint32_t padded_rows(std::uint32_t rows) { return (rows + rows_per_load - 1) / rows_per_load * rows_per_load; }

/// Runs that a warp works on side by side.
struct Slice {
  std::uint32_t stream;
  /// Within the stream.
  std::uint32_t first_row;
  std::uint32_t rows;
};

struct TileSchedule {
  /// Longest first, so that a slice's runs need little padding.
  std::vector<Run> runs;
  std::vector<Slice> slices;
  std::array<std::uint32_t, streams_per_tile> rows{};
};

TileSchedule deal_runs(const Tile& tile) {
  TileSchedule schedule{.runs = std::vector<Run>(tile.runs.size())};
  std::array<std::uint32_t, longest_scheduled_run + 1> place{};
  for (const Run& run : tile.runs) ++place[longest_scheduled_run - run.length + 1];
  std::partial_sum(place.begin(), place.end(), place.begin());
  for (const Run& run : tile.runs) schedule.runs[place[longest_scheduled_run - run.length]++] = run;

  std::array<std::uint32_t, streams_per_tile> load{};
  for (std::size_t first = 0; first < schedule.runs.size(); first += quads_per_warp) {
    const auto stream = static_cast<std::uint32_t>(std::ranges::min_element(load) - load.begin());
    const std::uint32_t rows = (schedule.runs[first].length + 1) / 2;
    schedule.slices.push_back({.stream = stream, .first_row = schedule.rows[stream], .rows = rows});
    schedule.rows[stream] += rows;
    // Ending a run costs about as much as a row.
    load[stream] += rows + 1;
  }
  return schedule;
}

/// A run's entries that are not yet placed. Their order is free, so it is chosen to avoid bank conflicts.
class EntryPicker {
 public:
  struct Entry {
    std::uint32_t weight = 0;
    std::uint32_t address = 0;
  };

  void load(const Tile& tile, const Run& run, std::span<const std::uint16_t> addresses) {
    for (std::uint32_t index = 0; index < run.length; ++index) {
      const std::uint32_t address = addresses[tile.pixel[run.first_entry + index]];
      const std::uint32_t bank = address / 4 % bank_groups;
      entries_[index] = {.weight = tile.weight[run.first_entry + index], .address = address};
      in_bank_[bank] |= 1U << index;
      banks_ |= 1U << bank;
    }
    left_ = run.length;
  }

  /// Takes an entry, or padding, preferably of a bank that is not yet `taken` in this load.
  Entry pick(std::uint32_t& taken, std::uint32_t places_left) {
    const std::uint32_t without_conflict = banks_ & ~taken;
    if (without_conflict == 0 && left_ < places_left) {
      const auto bank = static_cast<std::uint32_t>(std::countr_one(taken)) % bank_groups;
      taken |= 1U << bank;
      return {.address = 4 * bank};
    }
    // Starting elsewhere each time keeps the low banks from running out first.
    const std::uint32_t choices = without_conflict != 0 ? without_conflict : banks_;
    const auto turned = std::rotr(static_cast<std::uint8_t>(choices), static_cast<int>(places_left));
    const std::uint32_t bank = (static_cast<std::uint32_t>(std::countr_zero(turned)) + places_left) % bank_groups;
    const int index = std::countr_zero(in_bank_[bank]);
    in_bank_[bank] &= in_bank_[bank] - 1;
    if (in_bank_[bank] == 0) banks_ &= ~(1U << bank);
    taken |= 1U << bank;
    --left_;
    return entries_[static_cast<std::size_t>(index)];
  }

 private:
  static_assert(longest_scheduled_run <= 32);

  std::array<Entry, longest_scheduled_run> entries_;
  /// A bit for each entry.
  std::array<std::uint32_t, bank_groups> in_bank_{};
  std::uint32_t banks_ = 0;
  std::uint32_t left_ = 0;
};

void write_slice(const Tile& tile, std::span<const Run> runs, std::span<const std::uint16_t> addresses,
                 std::span<Step> steps) {
  std::array<EntryPicker, quads_per_warp> pickers;
  for (std::size_t quad = 0; quad < runs.size(); ++quad) pickers[quad].load(tile, runs[quad], addresses);
  const auto rows = static_cast<std::uint32_t>(steps.size() / quads_per_warp);
  for (std::uint32_t row = 0; row < rows; ++row) {
    std::uint32_t first_taken = 0;
    std::uint32_t second_taken = 0;
    for (std::size_t quad = 0; quad < quads_per_warp; ++quad) {
      const auto first = pickers[quad].pick(first_taken, 2 * (rows - row));
      const auto second = pickers[quad].pick(second_taken, 2 * (rows - row) - 1);
      const std::uint32_t accumulator = runs[quad % runs.size()].accumulator;
      steps[row * quads_per_warp + quad] = {.first_weight = first.weight,
                                            .second_weight = second.weight,
                                            .addresses = first.address | second.address << 16U,
                                            .accumulator = accumulator | (row + 1 == rows ? Step::ends_run : 0)};
    }
  }
}

}  // namespace

RunSchedule schedule_runs(const TiledMatrix& matrix, TileLayout layout, ThreadPool& pool) {
  std::vector<TileSchedule> tiles(matrix.tiles.size());
  pool.for_each(tiles.size(), [&](std::size_t number) { tiles[number] = deal_runs(matrix.tiles[number]); });

  RunSchedule schedule{.stream_starts = {0}};
  for (const TileSchedule& tile : tiles) {
    for (const std::uint32_t rows : tile.rows)
      schedule.stream_starts.push_back(schedule.stream_starts.back() + padded_rows(rows));
  }
  const std::size_t rows = schedule.stream_starts.back();
  schedule.steps = Buffer::allocate((rows + rows_per_load) * quads_per_warp * sizeof(Step));
  const std::span steps = schedule.steps.as<Step>();
  std::ranges::fill(steps.subspan(rows * quads_per_warp), Step{});

  std::vector<std::uint16_t> addresses(layout.pixels());
  for (std::uint32_t pixel = 0; pixel < layout.pixels(); ++pixel) {
    addresses[pixel] = static_cast<std::uint16_t>(layout.address_of(pixel));
  }
  pool.for_each(tiles.size(), [&](std::size_t number) {
    for (std::size_t stream = 0; stream < streams_per_tile; ++stream) {
      const std::size_t used = tiles[number].rows[stream];
      const std::size_t row = schedule.stream_starts[number * streams_per_tile + stream] + used;
      std::ranges::fill(steps.subspan(row * quads_per_warp, (padded_rows(used) - used) * quads_per_warp), Step{});
    }
    std::span<const Run> runs = tiles[number].runs;
    for (const Slice& slice : tiles[number].slices) {
      const std::size_t row = schedule.stream_starts[number * streams_per_tile + slice.stream] + slice.first_row;
      const std::size_t count = std::min<std::size_t>(runs.size(), quads_per_warp);
      write_slice(matrix.tiles[number], runs.first(count), addresses,
                  steps.subspan(row * quads_per_warp, std::size_t{slice.rows} * quads_per_warp));
      runs = runs.subspan(count);
    }
  });
  return schedule;
}

}  // namespace ringstream::gpu
