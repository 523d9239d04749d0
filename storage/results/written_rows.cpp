#include "storage/results/written_rows.hpp"

#include <cmath>
#include <limits>

#include "storage/results/saved_columns.hpp"

namespace ringstream {
namespace {

bool belongs_to_every_output(std::string_view array) {
  return array == "frame" || array == "time" || array == "exposure" || array == "timestamp" ||
         array.starts_with("value_");
}

template <typename T>
bool stands_for_absent(T value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_quiet_NaN) return std::isnan(value);
  return value == (Limits::is_signed ? Limits::min() : Limits::max());
}

}  // namespace

std::vector<nexus::FrameStatus> saved_statuses(const ResultEntry& entry, std::uint64_t first, std::size_t count) {
  first = std::min(first, entry.frame_rows);
  std::vector<nexus::FrameStatus> statuses(std::min<std::uint64_t>(count, entry.frame_rows - first));
  std::ranges::transform(entry.datasets->status.numbers<std::uint8_t>(first, statuses.size()), statuses.begin(),
                         saved_frame_status);
  return statuses;
}

bool is_blank_row(const Patterns& rows, std::size_t row) {
  return std::ranges::all_of(rows.arrays, [row](const Array& array) {
    if (!array.per_frame() || belongs_to_every_output(array.name)) return true;
    return visit_type(array.type, [&]<typename T>(T) {
      const auto values = array.data.as<const T>();
      const std::size_t width = values.size() / array.shape.front();
      return std::ranges::all_of(values.subspan(row * width, width), stands_for_absent<T>);
    });
  });
}

std::uint64_t written_rows(const SavedOutput& output, std::uint64_t from) {
  std::uint64_t end = output.rows();
  // Mostly the last row tells.
  for (std::uint64_t step = 1; end > from; step = std::min<std::uint64_t>(4 * step, output.rows_at_a_time())) {
    const std::uint64_t first = end - std::min(step, end - from);
    const Patterns rows = output.read(first, end - first).patterns;
    for (; end > first; --end) {
      if (!is_blank_row(rows, end - 1 - first)) return end;
    }
  }
  return end;
}

}  // namespace ringstream
