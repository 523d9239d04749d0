#include "server/live/history.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>

#include "products/rows.hpp"
#include "reduce/motion/motion.hpp"
#include "reduce/recipe/map_arrays.hpp"
#include "storage/nexus/output_data.hpp"

namespace ringstream::live {
namespace {

std::uint64_t next_history_epoch() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

/// Null unless the results are curves along an axis.
const Array* curve_axis(const Patterns& patterns) {
  const Array* const intensity = find_array(patterns, "intensity");
  if (!intensity || !intensity->per_frame() || intensity->dims.size() != 2 || intensity->type != DataType::float32) {
    return nullptr;
  }
  const Array* const axis = find_array(patterns, intensity->dims[1]);
  if (!axis || axis->type != DataType::float64 || axis->data.empty()) return nullptr;
  const bool of_energy_scan = axis->shape == intensity->shape && find_array(patterns, pose_wavelength_array);
  return of_energy_scan || axis->shape == std::vector{intensity->shape[1]} ? axis : nullptr;
}

/// Gives each of the `wanted` positions the nearest bin of a curve along `own`, and NaN beyond its ends. Both rise.
std::span<const float> curve_on_other_axis(std::span<const float> curve, std::span<const double> own,
                                           std::span<const double> wanted, std::vector<float>& moved) {
  moved.clear();
  for (std::size_t bin = 0; const double position : wanted) {
    while (bin + 1 < own.size() && own[bin + 1] - position < position - own[bin]) ++bin;
    moved.push_back(position < own.front() || position > own.back() ? blank_value<float>() : curve[bin]);
  }
  return moved;
}

/// Joins neighbours until at most `most_columns` are left, which it puts in `narrow`.
template <typename T, typename Join>
std::span<const T> narrow_columns(std::span<const T> values, const Join& join, std::vector<T>& narrow) {
  const std::size_t group = (values.size() + HistoryKeeper::most_columns - 1) / HistoryKeeper::most_columns;
  narrow.clear();
  for (std::size_t first = 0; first < values.size(); first += group) {
    narrow.push_back(join(values.subspan(first, std::min(group, values.size() - first))));
  }
  return narrow;
}

// What follows meets every bin of every frame, so it takes four at a time, without a call or a branch.
using FourFloats = float __attribute__((vector_size(16)));
using FourOffsets = std::uint32_t __attribute__((vector_size(16)));
using FourMasks = std::int32_t __attribute__((vector_size(16)));
using FourDoubles = double __attribute__((vector_size(32)));

template <typename Lanes, typename T>
Lanes lanes_at(const T* first) {
  Lanes lanes;
  std::memcpy(&lanes, first, sizeof lanes);
  return lanes;
}

// Any number beats NaN, and NaN beats nothing.
constexpr float float_infinity = std::numeric_limits<float>::infinity();
constexpr auto is_lower = [](auto value, auto kept) { return !(value >= kept) && value <= float_infinity; };
constexpr auto is_higher = [](auto value, auto kept) { return !(value <= kept) && value <= float_infinity; };

template <typename Beats>
void join_frame(Extremes& kept, std::span<const float> curve, std::uint32_t offset, const Beats& beats) {
  float* const values = kept.values.data();
  std::uint32_t* const offsets = kept.offsets.data();
  std::size_t column = 0;
  for (; column + 4 <= curve.size(); column += 4) {
    const auto own = lanes_at<FourFloats>(&curve[column]);
    const auto before = lanes_at<FourFloats>(values + column);
    const FourMasks wins = beats(own, before);
    const FourFloats best = wins ? own : before;
    const FourOffsets when = wins ? FourOffsets{} + offset : lanes_at<FourOffsets>(offsets + column);
    std::memcpy(values + column, &best, sizeof best);
    std::memcpy(offsets + column, &when, sizeof when);
  }
  for (; column < curve.size(); ++column) {
    if (!beats(curve[column], values[column])) continue;
    values[column] = curve[column];
    offsets[column] = offset;
  }
}

void widen_row(HistoryRow& row, std::span<const float> curve, std::uint64_t frame) {
  const auto offset = static_cast<std::uint32_t>(frame - row.frame);
  if (row.highest.values.empty()) {
    row.lowest = row.highest = {{curve.begin(), curve.end()}, std::vector<std::uint32_t>(curve.size(), offset)};
    return;
  }
  join_frame(row.lowest, curve, offset, is_lower);
  join_frame(row.highest, curve, offset, is_higher);
}

/// The frames of `later` begin `shift` after those of `kept`.
template <typename Beats>
void join_extremes(Extremes& kept, const Extremes& later, std::uint32_t shift, const Beats& beats) {
  for (std::size_t column = 0; column < kept.values.size(); ++column) {
    const bool wins = beats(later.values[column], kept.values[column]);
    kept.values[column] = wins ? later.values[column] : kept.values[column];
    kept.offsets[column] = wins ? later.offsets[column] + shift : kept.offsets[column];
  }
}

double mean_of_filled_bins(std::span<const float> curve) {
  FourDoubles sums{};
  FourMasks counts{};
  std::size_t bin = 0;
  for (; bin + 4 <= curve.size(); bin += 4) {
    const auto values = lanes_at<FourFloats>(&curve[bin]);
    const FourMasks filled = (values < float_infinity) & (values > -float_infinity);
    sums += __builtin_convertvector(filled ? values : FourFloats{}, FourDoubles);
    counts -= filled;
  }
  double sum = sums[0] + sums[1] + sums[2] + sums[3];
  int count = counts[0] + counts[1] + counts[2] + counts[3];
  for (const float value : curve.subspan(bin)) {
    if (!std::isfinite(value)) continue;
    sum += value;
    ++count;
  }
  return sum / count;
}

/// Null in place of the rows of frames that lack an operator's correction.
std::vector<HistoryRow*> corrected_rows(const Patterns& patterns, std::span<HistoryRow* const> rows) {
  std::vector<HistoryRow*> corrected(rows.begin(), rows.end());
  if (const Array* const flags = find_array(patterns, uncorrected_array)) {
    for (std::size_t index = 0; index < rows.size(); ++index) {
      if (flags->data.as<const std::uint8_t>()[index] != 0) corrected[index] = nullptr;
    }
  }
  return corrected;
}

bool is_bookkeeping(std::string_view name) {
  return name == "frame" || name == "time" || name == "exposure" || name == "timestamp" || name == "last_frame" ||
         name == "frame_count" || name == map_finished_array || name == map_continues_array;
}

}  // namespace

void Spread::add(double value, std::uint64_t frame) {
  if (!std::isfinite(value)) return;
  add({.minimum = value, .maximum = value, .sum = value, .count = 1, .minimum_frame = frame, .maximum_frame = frame});
}

void Spread::add(const Spread& other) {
  if (other.minimum < minimum) minimum_frame = other.minimum_frame;
  if (other.maximum > maximum) maximum_frame = other.maximum_frame;
  minimum = std::min(minimum, other.minimum);
  maximum = std::max(maximum, other.maximum);
  sum += other.sum;
  count += other.count;
}

HistoryKeeper::HistoryKeeper(const Patterns& sample, bool row_per_frame, std::size_t bytes)
    : history_{.epoch = next_history_epoch(), .id = sample.id, .by_result = !row_per_frame} {
  const Array* const axis = curve_axis(sample);
  if (!axis) return;
  full_axis_ = Buffer::copy_of(axis->data.as<const double>().first(axis->shape.back()));
  history_.axis = *axis;
  history_.bins = axis->shape.back();
  if (axis->per_frame()) history_.axis.dims = {axis->dims.back()};
  const auto middle = [](std::span<const double> group) { return (group.front() + group.back()) / 2; };
  std::vector<double> centres;
  history_.axis.data = Buffer::copy_of(narrow_columns(full_axis_.as<const double>(), middle, centres));
  history_.axis.shape = {history_.axis.data.size() / sizeof(double)};
  constexpr std::size_t fewest_rows = 32;
  constexpr std::size_t column_bytes = 2 * (sizeof(float) + sizeof(std::uint32_t));
  while (capacity_ > fewest_rows && capacity_ * history_.axis.shape[0] * column_bytes > bytes) capacity_ /= 2;
}

bool HistoryKeeper::continues_with(const Patterns& patterns) const {
  if (patterns.id.run != history_.id.run) return false;
  const Array* const axis = curve_axis(patterns);
  if (!axis) return full_axis_.empty();
  return axis->unit == history_.axis.unit && axis->shape.back() * sizeof(double) == full_axis_.size() &&
         (axis->per_frame() || std::memcmp(axis->data.data(), full_axis_.data(), full_axis_.size()) == 0);
}

void HistoryKeeper::add(const Patterns& patterns, bool with_beamline_values) {
  const Array* const frames = find_array(patterns, "frame");
  const Array* const times = find_array(patterns, "time");
  if (!frames || !times || frames->type != DataType::uint64 || times->type != DataType::float64) return;
  const auto numbers = frames->data.as<const std::uint64_t>();
  if (numbers.empty() || times->data.size() != frames->data.size()) return;
  const auto position = [&](std::size_t index) { return history_.by_result ? results_ + index : numbers[index]; };
  if (history_.rows.empty()) history_.first = position(0);
  // Before any row is taken, since halving replaces them.
  const std::uint64_t last = std::max(position(numbers.size() - 1), history_.first);
  while ((last - history_.first) / history_.stride >= capacity_) halve();

  std::vector<HistoryRow*> rows(numbers.size());
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    bool fresh = false;
    rows[index] = row_at(position(index), fresh);
    if (fresh) *rows[index] = {.frame = numbers[index], .time = times->data.as<const double>()[index]};
  }
  results_ += numbers.size();
  frames_ = numbers;
  add_trends(patterns, with_beamline_values, rows);
  if (!full_axis_.empty()) add_curves(patterns, rows);
}

void HistoryKeeper::add_curves(const Patterns& patterns, std::span<HistoryRow* const> rows) {
  const std::size_t bins = full_axis_.size() / sizeof(double);
  const auto intensity = find_array(patterns, "intensity")->data.as<const float>();
  const auto summit = [](std::span<const float> group) {
    return std::accumulate(group.begin(), group.end(), group.front(),
                           [](float kept, float value) { return is_higher(value, kept) ? value : kept; });
  };
  const Array* const axis = curve_axis(patterns);
  std::vector<float> moved;
  const Array means{.shape = {rows.size()}, .data = Buffer::allocate(rows.size() * sizeof(double))};
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (!rows[index]) continue;
    std::span<const float> curve = intensity.subspan(index * bins, bins);
    means.data.as<double>()[index] = mean_of_filled_bins(curve);
    if (axis && axis->per_frame()) {
      const auto own = axis->data.as<const double>().subspan(index * bins, bins);
      curve = curve_on_other_axis(curve, own, full_axis_.as<const double>(), moved);
    }
    if (bins > most_columns) curve = narrow_columns(curve, summit, narrow_curve_);
    widen_row(*rows[index], curve, frames_[index]);
  }
  add_trend(means, 0, "mean intensity", rows);
}

HistoryRow* HistoryKeeper::row_at(std::uint64_t position, bool& fresh) {
  const std::uint64_t index = (position - history_.first) / history_.stride;
  if (position < history_.first || index >= capacity_ || index + 1 < history_.rows.size()) return nullptr;
  history_.rows.resize(index + 1);
  fresh = !history_.rows.back();
  if (fresh) history_.rows.back() = std::make_shared<HistoryRow>();
  return history_.rows.back().get();
}

void HistoryKeeper::halve() {
  std::vector<std::shared_ptr<HistoryRow>> halved((history_.rows.size() + 1) / 2);
  for (std::size_t index = 0; index < history_.rows.size(); ++index) {
    const std::shared_ptr<HistoryRow>& row = history_.rows[index];
    std::shared_ptr<HistoryRow>& joined = halved[index / 2];
    if (!row) continue;
    if (!joined) {
      joined = std::make_shared<HistoryRow>(*row);
      continue;
    }
    const auto shift = static_cast<std::uint32_t>(row->frame - joined->frame);
    join_extremes(joined->lowest, row->lowest, shift, is_lower);
    join_extremes(joined->highest, row->highest, shift, is_higher);
    joined->scalars.resize(std::max(joined->scalars.size(), row->scalars.size()));
    for (std::size_t trend = 0; trend < row->scalars.size(); ++trend) joined->scalars[trend].add(row->scalars[trend]);
  }
  history_.rows = std::move(halved);
  history_.stride *= 2;
  history_.epoch = next_history_epoch();
}

void HistoryKeeper::add_trends(const Patterns& patterns, bool with_beamline_values,
                               std::span<HistoryRow* const> all_rows) {
  const std::vector<HistoryRow*> corrected = corrected_rows(patterns, all_rows);
  for (const Array& array : patterns.arrays) {
    if (!array.per_frame() || is_bookkeeping(array.name)) continue;
    // Integers hold a marker in place of NaN.
    const bool has_nan = array.type == DataType::float32 || array.type == DataType::float64;
    const std::span<HistoryRow* const> rows = has_nan || array.name == uncorrected_array ? all_rows : corrected;
    if (array.dims.size() == 1 && (with_beamline_values || !array.name.starts_with("value_"))) {
      add_trend(array, 0, array.name, rows);
    }
    // The sectors of a fit in a cake make one trend together.
    if (array.dims.size() == 2 && array.dims[1] == "azimuth" && patterns.labels.contains("peak")) {
      add_trend(array, 0, array.name, rows);
    }
    const auto labels = array.dims.size() >= 2 ? patterns.labels.find(array.dims.back()) : patterns.labels.end();
    if (labels == patterns.labels.end()) continue;
    constexpr std::size_t most_labels = 24;
    for (std::size_t column = 0; column < std::min({labels->second.size(), array.shape.back(), most_labels});
         ++column) {
      add_trend(array, column, labels->second[column] + ' ' + array.name, rows);
    }
  }
}

void HistoryKeeper::add_trend(const Array& array, std::size_t column, const std::string& name,
                              std::span<HistoryRow* const> rows) {
  std::vector<Trend>& trends = history_.trends;
  const auto trend = static_cast<std::size_t>(std::ranges::find(trends, name, &Trend::name) - trends.begin());
  if (trend == most_trends) return;
  if (trend == trends.size()) {
    trends.push_back({name, array.unit});
    history_.epoch = next_history_epoch();
  }
  const bool has_columns = array.dims.size() >= 2 && array.dims.back() != "azimuth";
  const std::size_t stride = has_columns ? array.shape.back() : 1;
  const std::size_t width =
      std::accumulate(array.shape.begin() + 1, array.shape.end(), std::size_t{1}, std::multiplies());
  visit_type(array.type, [&](auto zero) {
    const auto values = array.data.as<const decltype(zero)>();
    for (std::size_t index = 0; index < rows.size(); ++index) {
      if (!rows[index]) continue;
      std::vector<Spread>& scalars = rows[index]->scalars;
      if (scalars.size() <= trend) scalars.resize(trends.size());
      for (std::size_t at = column; at < width; at += stride) {
        scalars[trend].add(static_cast<double>(values[index * width + at]), frames_[index]);
      }
    }
  });
}

History HistoryKeeper::snapshot() const {
  History copy = history_;
  if (!copy.rows.empty() && copy.rows.back()) copy.rows.back() = std::make_shared<HistoryRow>(*copy.rows.back());
  return copy;
}

}  // namespace ringstream::live
