#include "reduce/cpu/stripe_sums.hpp"

#include "reduce/cpu/prefetch.hpp"

namespace ringstream::cpu {
namespace {

template <typename T>
void widen_ranges(const Tile& tile, const T* pixels, PixelRule rule, std::span<CountRange> ranges) {
  for (const Run run : tile.runs) {
    CountRange range = ranges[run.accumulator];
    for (const std::uint16_t pixel : std::span(tile.pixel).subspan(run.first_entry, run.length)) {
      const auto count = static_cast<std::int64_t>(pixels[pixel]);
      if (rule.valid_count(count)) range.add({count, count});
    }
    ranges[run.accumulator] = range;
  }
}

void add_frame_sums(FrameSums& total, const FrameSums& part) {
  total.signal_low += part.signal_low;
  total.signal_high += part.signal_high;
  total.variance_low += part.variance_low;
  total.variance_high += part.variance_high;
  total.lost_normalization += part.lost_normalization;
  total.lost_dark += part.lost_dark;
  total.lost_floor += part.lost_floor;
}

}  // namespace

void StripeSums::start(const Integration& integration, const StripedMatrix& matrix, std::size_t stripe) {
  integration_ = &integration;
  matrix_ = &matrix;
  accumulators_ = matrix.accumulators_of_stripe[stripe];
  floor_ = integration.errors == ErrorModel::poisson ? 1 : 0;
  signal_.assign(accumulators_.size() * lanes, 0);
  variance_.assign(integration.errors != ErrorModel::none ? signal_.size() : 0, 0);
  for (auto& sums : exceptions_) sums.clear();
  for (auto& ranges : ranges_) ranges.clear();
}

LaneSums StripeSums::lane_sums() { return {signal_.data(), variance_.empty() ? nullptr : variance_.data(), floor_}; }

void StripeSums::add_lanes(std::size_t tile, const InterleavedCounts& counts) {
  sum_lanes(matrix_->tiled.tiles[tile], counts, lane_sums());
}

void StripeSums::add_lane(std::size_t tile, std::size_t lane, const TileCounts& counts) {
  sum_lane(matrix_->tiled.tiles[tile], counts, lane, lane_sums());
}

void StripeSums::prefetch_index(std::size_t tile, std::span<const std::uint16_t> nonzero) const {
  const std::uint32_t* first = matrix_->by_pixel[tile].first.data();
  for (const std::uint16_t pixel : nonzero) prefetch(first + pixel);
}

void StripeSums::prefetch_entries(std::size_t tile, std::span<const std::uint16_t> nonzero) const {
  const PixelEntries& table = matrix_->by_pixel[tile];
  for (const std::uint16_t pixel : nonzero) prefetch(table.entries.data() + table.first[pixel]);
}

void StripeSums::add_pixels(std::size_t tile, std::size_t lane, const TileCounts& counts,
                            std::span<const std::uint16_t> nonzero) {
  const PixelEntries& table = matrix_->by_pixel[tile];
  const LaneSums sums = lane_sums();
  for (const std::uint16_t pixel : nonzero) {
    const std::int64_t count = counts[pixel];
    for (const auto [accumulator, weight] : table.of(pixel)) {
      sums.signal[accumulator * lanes + lane] += count * weight;
      if (sums.variance != nullptr)
        sums.variance[accumulator * lanes + lane] += (count - sums.floor) * squared_weight(weight);
    }
  }
}

void StripeSums::add_wide(std::span<const PixelEntries::Entry> entries, std::int64_t count,
                          std::span<FrameSums> sums) const {
  const std::int64_t factor = floor_ > 0 ? std::max<std::int64_t>(count - floor_, 0) : count;
  for (const auto [accumulator, weight] : entries) {
    FrameSums& sum = sums[accumulator];
    sum.signal_low += (count & 0xffff) * weight;
    sum.signal_high += (count >> 16) * weight;
    sum.variance_low += (factor & 0xffff) * squared_weight(weight);
    sum.variance_high += (factor >> 16) * squared_weight(weight);
  }
}

void StripeSums::add_flagged(std::span<const PixelEntries::Entry> entries, std::size_t pixel,
                             std::span<FrameSums> sums) const {
  const float normalization = integration_->normalization ? integration_->normalization->values[pixel] : 1.0F;
  for (const auto [accumulator, weight] : entries) {
    const Accumulator& fixed = matrix_->tiled.accumulators[accumulators_[accumulator]];
    FrameSums& sum = sums[accumulator];
    sum.lost_normalization += share_of(weight, normalization, fixed.normalization_scale);
    if (integration_->dark) sum.lost_dark += share_of(weight, integration_->dark->values[pixel], fixed.dark_scale);
    sum.lost_floor += squared_weight(weight);
  }
}

void StripeSums::add_remainder(std::size_t tile, std::size_t lane, const std::byte* pixels,
                               const ScreenedTile& screened, const PixelRule& rule) {
  if (screened.exception_count > 0) exceptions_[lane].resize(accumulators_.size());
  for (const std::uint16_t pixel : screened.exceptions()) {
    const auto entries = matrix_->by_pixel[tile].of(pixel);
    const std::int64_t count = rule.count_at(pixels, pixel);
    if (rule.valid_count(count)) {
      add_wide(entries, count, exceptions_[lane]);
    } else {
      add_flagged(entries, tile * tile_pixels + pixel, exceptions_[lane]);
    }
  }
  if (!integration_->extrema) return;
  ranges_[lane].resize(accumulators_.size());
  visit_pixel_type(rule.type(), [&]<typename T>(T /*zero*/) {
    widen_ranges(matrix_->tiled.tiles[tile], reinterpret_cast<const T*>(pixels), rule, ranges_[lane]);
  });
}

void StripeSums::add_to(std::size_t lane, AccumulatorTotals& totals) const {
  for (std::size_t index = 0; index < accumulators_.size(); ++index) {
    totals.signal[accumulators_[index]] += signal_[index * lanes + lane];
    if (!variance_.empty()) totals.variance[accumulators_[index]] += variance_[index * lanes + lane];
  }
  if (!exceptions_[lane].empty()) totals.exceptions.resize(totals.signal.size());
  for (std::size_t index = 0; index < exceptions_[lane].size(); ++index) {
    const FrameSums& part = exceptions_[lane][index];
    if (part != FrameSums{}) add_frame_sums(totals.exceptions[accumulators_[index]], part);
  }
  for (std::size_t index = 0; index < ranges_[lane].size(); ++index) {
    totals.ranges[accumulators_[index]].add(ranges_[lane][index]);
  }
}

}  // namespace ringstream::cpu
