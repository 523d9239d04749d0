#include "server/live/history.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace ringstream::live {
namespace {

std::uint64_t next_history_epoch() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

const Array* array_named(const Patterns& patterns, std::string_view name) {
  const auto found = std::ranges::find(patterns.arrays, name, &Array::name);
  return found == patterns.arrays.end() ? nullptr : &*found;
}

/// Null unless the results are curves along an axis.
const Array* curve_axis(const Patterns& patterns) {
  const Array* const intensity = array_named(patterns, "intensity");
  if (!intensity || !intensity->per_frame() || intensity->dims.size() != 2 || intensity->type != DataType::float32) {
    return nullptr;
  }
  const Array* const axis = array_named(patterns, intensity->dims[1]);
  const bool fits = axis && axis->type == DataType::float64 && axis->shape == std::vector{intensity->shape[1]};
  return fits && !axis->data.empty() ? axis : nullptr;
}

/// Averages neighbours, passing over NaN, until at most `most_columns` are left.
template <typename T>
Buffer narrowed_columns(std::span<const T> values) {
  const std::size_t group = (values.size() + HistoryKeeper::most_columns - 1) / HistoryKeeper::most_columns;
  if (group <= 1) return Buffer::copy_of(values);
  const Buffer narrow = Buffer::allocate((values.size() + group - 1) / group * sizeof(T));
  for (std::size_t first = 0; T & mean : narrow.as<T>()) {
    Spread spread;
    for (const T value : values.subspan(first, std::min(group, values.size() - first))) spread.add(value);
    mean = static_cast<T>(spread.sum / static_cast<double>(spread.count));
    first += group;
  }
  return narrow;
}

bool is_bookkeeping(std::string_view name) {
  return name == "frame" || name == "time" || name == "exposure" || name == "last_frame" || name == "frame_count";
}

}  // namespace

void Spread::add(double value) {
  if (std::isfinite(value)) add({.minimum = value, .maximum = value, .sum = value, .count = 1});
}

void Spread::add(const Spread& other) {
  minimum = std::min(minimum, other.minimum);
  maximum = std::max(maximum, other.maximum);
  sum += other.sum;
  count += other.count;
}

HistoryKeeper::HistoryKeeper(const Patterns& sample, bool row_per_frame, std::size_t bytes)
    : history_{.epoch = next_history_epoch(), .id = sample.id, .by_result = !row_per_frame} {
  const Array* const axis = curve_axis(sample);
  if (!axis) return;
  full_axis_ = Buffer::copy_of(axis->data.as<const double>());
  history_.axis = *axis;
  history_.axis.data = narrowed_columns(full_axis_.as<const double>());
  history_.axis.shape = {history_.axis.data.size() / sizeof(double)};
  constexpr std::size_t fewest_rows = 32;
  while (capacity_ > fewest_rows && capacity_ * history_.axis.shape[0] * sizeof(float) > bytes) capacity_ /= 2;
}

bool HistoryKeeper::continues_with(const Patterns& patterns) const {
  if (patterns.id.run != history_.id.run) return false;
  const Array* const axis = curve_axis(patterns);
  if (!axis) return full_axis_.empty();
  return axis->unit == history_.axis.unit && axis->data.size() == full_axis_.size() &&
         std::memcmp(axis->data.data(), full_axis_.data(), full_axis_.size()) == 0;
}

void HistoryKeeper::add(const Patterns& patterns, bool with_beamline_values) {
  const Array* const frames = array_named(patterns, "frame");
  const Array* const times = array_named(patterns, "time");
  if (!frames || !times || frames->type != DataType::uint64 || times->type != DataType::float64) return;
  const auto numbers = frames->data.as<const std::uint64_t>();
  if (numbers.empty() || times->data.size() != frames->data.size()) return;
  const auto position = [&](std::size_t index) { return history_.by_result ? results_ + index : numbers[index]; };
  if (history_.rows.empty()) history_.first = position(0);
  // Before any row is taken, since halving replaces them.
  const std::uint64_t last = std::max(position(numbers.size() - 1), history_.first);
  while ((last - history_.first) / history_.stride >= capacity_) halve();

  const std::size_t bins = full_axis_.size() / sizeof(double);
  const auto intensity = bins > 0 ? array_named(patterns, "intensity")->data.as<const float>() : std::span<float>();
  std::vector<HistoryRow*> rows(numbers.size());
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    bool fresh = false;
    rows[index] = row_at(position(index), fresh);
    if (!fresh) continue;
    *rows[index] = {.frame = numbers[index],
                    .time = times->data.as<const double>()[index],
                    .pattern = bins > 0 ? narrowed_columns(intensity.subspan(index * bins, bins)) : Buffer()};
  }
  results_ += numbers.size();
  add_trends(patterns, with_beamline_values, rows);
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
    joined->scalars.resize(std::max(joined->scalars.size(), row->scalars.size()));
    for (std::size_t trend = 0; trend < row->scalars.size(); ++trend) joined->scalars[trend].add(row->scalars[trend]);
  }
  history_.rows = std::move(halved);
  history_.stride *= 2;
  history_.epoch = next_history_epoch();
}

void HistoryKeeper::add_trends(const Patterns& patterns, bool with_beamline_values, std::span<HistoryRow* const> rows) {
  for (const Array& array : patterns.arrays) {
    if (!array.per_frame() || is_bookkeeping(array.name)) continue;
    if (array.dims.size() == 1 && (with_beamline_values || !array.name.starts_with("value_"))) {
      add_trend(array, 0, array.name, rows);
    }
    const auto labels = array.dims.size() == 2 ? patterns.labels.find(array.dims[1]) : patterns.labels.end();
    if (labels == patterns.labels.end()) continue;
    constexpr std::size_t most_labels = 24;
    for (std::size_t column = 0; column < std::min({labels->second.size(), array.shape[1], most_labels}); ++column) {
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
  const std::size_t width = array.shape.size() == 2 ? array.shape[1] : 1;
  visit_type(array.type, [&](auto zero) {
    const auto values = array.data.as<const decltype(zero)>();
    for (std::size_t index = 0; index < rows.size(); ++index) {
      if (!rows[index]) continue;
      std::vector<Spread>& scalars = rows[index]->scalars;
      if (scalars.size() <= trend) scalars.resize(trends.size());
      scalars[trend].add(static_cast<double>(values[index * width + column]));
    }
  });
}

History HistoryKeeper::snapshot() const {
  History copy = history_;
  if (!copy.rows.empty() && copy.rows.back()) copy.rows.back() = std::make_shared<HistoryRow>(*copy.rows.back());
  return copy;
}

}  // namespace ringstream::live
