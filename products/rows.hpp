#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reduce/recipe/recipe.hpp"

namespace ringstream {

/// The array by which results say that their frame lacks an operator's correction.
inline constexpr std::string_view uncorrected_array = "uncorrected";

/// Frames as the detector sent them, with what keeps their chunks alive.
struct CompressedFrames {
  Batch batch;
  std::vector<Buffer> storage;
};

/// What one step hands to the next: some rows of its result. Arrays may be shared with other steps and with the
/// engine, so a step replaces them and never writes to them. All but `working` and `pixels` is published, in this
/// order.
struct Rows {
  /// Which frames a row is of: `frame`, `time` and `exposure`, and more for a sum.
  std::vector<Array> stamps;
  /// The axis of the last dimension comes first.
  std::vector<Array> axes;
  std::vector<Array> results;
  /// The beamline values, as `value_NAME`, and `uncorrected`.
  std::vector<Array> notes;
  /// For later steps only.
  std::vector<Array> working;
  std::optional<CompressedFrames> pixels;
  /// As in `Patterns`.
  std::map<std::string, std::vector<std::string>> labels;
  std::string unit;

  [[nodiscard]] std::size_t size() const { return stamps.empty() ? 0 : stamps.front().shape.front(); }
  /// What it costs to keep them waiting.
  [[nodiscard]] std::size_t held_bytes() const;
  /// Null if there is none.
  [[nodiscard]] const Array* find(std::string_view name) const;
  /// Empty if there is no such array.
  template <typename T>
  [[nodiscard]] std::span<const T> values(std::string_view name) const {
    const Array* array = find(name);
    return array == nullptr ? std::span<const T>() : array->data.as<const T>();
  }
  /// The same rows with their stamps and notes alone, for a step to add its own results to.
  [[nodiscard]] Rows without_results() const { return {.stamps = stamps, .notes = notes}; }
  [[nodiscard]] Patterns patterns(std::string name) const;
};

/// Whether both have the same arrays, in host memory.
bool can_join(const Rows& one, const Rows& other);
/// The rows of all parts, which can be joined.
Rows joined_rows(std::span<const std::shared_ptr<const Rows>> parts);

/// Where among the engine's results something is found.
struct ResultPlace {
  std::size_t plan = 0;
  std::size_t integration = 0;
  /// Of the integration.
  std::size_t bins = 0;
};

/// The good frames of a batch, and what the engine has made of them.
class EngineRows {
 public:
  /// A batch of no frames.
  EngineRows() : EngineRows({}, {}) {}
  /// `uncorrected` is set where an operator is to correct the frames, and says whether these lack that.
  EngineRows(std::span<const FrameInfo> frames, std::span<const BatchResult> results,
             std::optional<bool> uncorrected = {});

  [[nodiscard]] std::size_t size() const { return kept_.size(); }
  /// Their stamps and notes.
  [[nodiscard]] const Rows& frames() const { return frames_; }
  [[nodiscard]] const FrameStatistics& statistics(std::size_t plan, std::size_t row) const {
    return results_[plan].statistics[kept_[row]];
  }
  /// [rows, bins]: the engine's own memory, unless a frame is left out.
  [[nodiscard]] Buffer rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const;

  /// Rows that came along with the batch, by name: its pixels, and the results of operators that ran before the engine.
  std::map<std::string, Rows> attached;

 private:
  std::span<const BatchResult> results_;
  std::vector<std::size_t> kept_;
  Rows frames_;
};

/// An array with one number for each row, which `value(row)` gives.
template <typename Value>
Array frame_column(std::string name, std::size_t rows, const Value& value, std::string unit = {}) {
  using T = decltype(value(rows));
  const Buffer data = Buffer::allocate(rows * sizeof(T));
  for (std::size_t row = 0; row < rows; ++row) data.as<T>()[row] = value(row);
  return {std::move(name), data_type_of<T>(), {rows}, {"frame"}, std::move(unit), data};
}

/// If there is an array `name`, gives it the new values `change(value, row, column)`, taking it as rows of `columns`.
template <typename T, typename Change>
void change_values(std::vector<Array>& arrays, std::string_view name, std::size_t columns, const Change& change) {
  for (Array& array : arrays) {
    if (array.name != name || array.data.empty()) continue;
    const Buffer changed = Buffer::allocate(array.data.size());
    const std::span<const T> from = array.data.as<const T>();
    const std::span<T> to = changed.as<T>();
    for (std::size_t row = 0; row < from.size() / columns; ++row) {
      for (std::size_t column = 0; column < columns; ++column) {
        to[row * columns + column] = static_cast<T>(change(from[row * columns + column], row, column));
      }
    }
    array.data = changed;
  }
}

}  // namespace ringstream
