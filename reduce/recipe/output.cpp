#include "reduce/recipe/output.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>
#include <string_view>

namespace ringstream {

BatchRows::BatchRows(std::span<const FrameInfo> frames, std::span<const BatchResult> results)
    : frames_(frames), results_(results) {
  kept_.reserve(frames.size());
  std::set<std::string_view> value_names;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const auto decoded = [&](const BatchResult& result) { return result.faults[index] == ChunkFault::none; };
    if (!std::ranges::all_of(results, decoded)) continue;
    kept_.push_back(index);
    for (const auto& value : frames[index].values) value_names.insert(value.first);
  }

  stamps_.reserve(3);
  stamps_.push_back(frame_column("frame", size(), [&](std::size_t row) { return frame(row).number; }));
  stamps_.push_back(frame_column("time", size(), [&](std::size_t row) { return frame(row).time; }, "s"));
  stamps_.push_back(frame_column("exposure", size(), [&](std::size_t row) { return frame(row).exposure; }, "s"));
  for (const std::string_view view : value_names) {
    const std::string name(view);
    values_.push_back(frame_column("value_" + name, size(), [&](std::size_t row) {
      const auto found = frame(row).values.find(name);
      return found == frame(row).values.end() ? std::numeric_limits<double>::quiet_NaN() : found->second;
    }));
  }
}

Buffer BatchRows::rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const {
  if (kept_.empty()) return {};
  const Buffer& all = buffer(place, field);
  const std::size_t row_bytes = place.bins * size_of(type);
  if (kept_.size() == frames_.size()) return all.slice(0, size() * row_bytes);
  Buffer good = Buffer::allocate(size() * row_bytes);
  for (std::size_t row = 0; row < size(); ++row) {
    std::memcpy(good.data() + row * row_bytes, all.data() + kept_[row] * row_bytes, row_bytes);
  }
  return good;
}

Patterns BatchRows::start_patterns(const Output& output) const { return ringstream::start_patterns(output, stamps_); }

void BatchRows::add_values(Patterns& patterns) const {
  patterns.arrays.insert(patterns.arrays.end(), values_.begin(), values_.end());
}

Patterns start_patterns(const Output& output, std::span<const Array> stamps) {
  constexpr std::size_t most_results = 5;
  Patterns patterns{.name = output.reduction->name};
  patterns.arrays.reserve(stamps.size() + output.axes.size() + most_results);
  patterns.arrays.assign(stamps.begin(), stamps.end());
  patterns.arrays.insert(patterns.arrays.end(), output.axes.rbegin(), output.axes.rend());
  if (!output.axes.empty() && output.axes.back().name != "azimuth") patterns.unit = output.axes.back().unit;
  return patterns;
}

}  // namespace ringstream
