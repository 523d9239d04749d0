#pragma once

#include <limits>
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
/// The array by which a merged row says how many frames of each detector are in it.
inline constexpr std::string_view included_array = "included";

/// Frames as the detector sent them, with what keeps their chunks alive.
struct CompressedFrames {
  Batch batch;
  std::vector<Buffer> storage;
};

/// What one step hands to the next: some rows of its result. Arrays may be shared with other steps and with the
/// engine, so a step replaces them and never writes to them. The first four members are published, in this
/// order.
struct Rows {
  /// Which frames a row is of: `frame`, `time`, `exposure` and `timestamp`, and more for a sum.
  std::vector<Array> stamps;
  /// The axis of the last dimension comes first.
  std::vector<Array> axes;
  std::vector<Array> results;
  /// The beamline values, as `value_NAME`, and `uncorrected`.
  std::vector<Array> notes;
  /// For later steps only.
  std::vector<Array> working;
  /// As in `Patterns`.
  std::map<std::string, std::vector<std::string>> labels;
  std::string unit;

  /// For operators only: the frames, or another operator's arrays as it returned them, which may be on the card.
  std::optional<CompressedFrames> pixels;
  std::vector<Array> returned;
  /// Of each frame of a batch that an operator has decoded before the engine. One with a fault has no row.
  std::vector<ChunkFault> faults;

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
  /// `intensity`, or else the first result. Null if there is none.
  [[nodiscard]] const Array* main_result() const;
  /// The arrays `value_NAME` among the notes and the working ones.
  [[nodiscard]] std::vector<Array> beamline_values() const;
  [[nodiscard]] Patterns patterns(std::string name) const;
};

/// The first dimension of the arrays by frame; 0 if there are none.
std::size_t row_count(const Patterns& patterns);
/// What one frame adds to the arrays by frame. Also right for a layout without rows.
std::size_t row_bytes(const Patterns& patterns);
/// Some consecutive frames of the whole, sharing its memory.
Patterns slice_rows(Patterns patterns, std::size_t first, std::size_t count);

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

/// One detector's frame among its shares in the merged reductions.
struct ShareRow {
  /// Null if the detector lacks the frame.
  std::shared_ptr<const std::vector<Patterns>> shares;
  std::size_t row = 0;
};

/// What a worker has made of a batch.
struct BatchOutcome {
  /// A host result for each of `Recipe::plans()`.
  std::vector<BatchResult> results;
  /// Set if an operator is to correct the frames: whether these lack that, so that their results are NaN.
  std::optional<bool> uncorrected;
  /// If the graph reads pixels: those of the first channel, and then the rows of each of `Graph::before_engine`.
  std::vector<Rows> before_engine;
  /// For merged reductions, in place of all those: by frame, and then by detector.
  std::vector<std::vector<ShareRow>> shares;
};

/// The good frames among some of a batch, and what has been made of them.
class EngineRows {
 public:
  /// `frames` are those from `first` on. `outcome` must outlive it.
  EngineRows(std::span<const FrameInfo> frames, const BatchOutcome& outcome, std::size_t first = 0);

  [[nodiscard]] std::size_t size() const { return kept_.size(); }
  /// Their stamps and notes.
  [[nodiscard]] const Rows& frames() const { return frames_; }
  [[nodiscard]] const FrameStatistics& statistics(std::size_t plan, std::size_t row) const {
    return outcome_.results[plan].statistics[kept_[row]];
  }
  /// Null if the frame lacks an operator's correction.
  [[nodiscard]] const FrameSpots* spots(std::size_t plan, std::size_t search, std::size_t row) const {
    return outcome_.results[plan].spots[search][kept_[row]].get();
  }
  [[nodiscard]] std::span<const ShareRow> shares(std::size_t row) const { return outcome_.shares[kept_[row]]; }
  /// [rows, bins]: the engine's own memory, unless a frame is left out.
  [[nodiscard]] Buffer rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const;
  /// These frames' part of that place in `BatchOutcome::before_engine`, with their beamline values as working arrays.
  [[nodiscard]] Rows before_engine(std::size_t place) const;

 private:
  const BatchOutcome& outcome_;
  /// Their places in the batch.
  std::vector<std::size_t> kept_;
  Rows frames_;
};

/// NaN, or the integer farthest from zero, as saved files have for what is absent.
template <typename T>
constexpr T blank_value() {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_quiet_NaN) return Limits::quiet_NaN();
  return Limits::is_signed ? Limits::min() : Limits::max();
}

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
