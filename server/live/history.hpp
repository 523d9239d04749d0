#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "protocol/published.hpp"

namespace ringstream::live {

/// What a number did over some frames. A spike in one of them stays visible.
struct Spread {
  double minimum = std::numeric_limits<double>::infinity();
  double maximum = -std::numeric_limits<double>::infinity();
  double sum = 0;
  std::uint64_t count = 0;
  std::uint64_t minimum_frame = 0;
  std::uint64_t maximum_frame = 0;

  /// Passes over what is not finite.
  void add(double value, std::uint64_t frame);
  void add(const Spread& other);
};

/// The lowest or the highest value of each column over some frames. NaN if it is in all.
struct Extremes {
  std::vector<float> values;
  /// How many frames after the first each came.
  std::vector<std::uint32_t> offsets;
};

/// Stands for `History::stride` consecutive frame numbers.
struct HistoryRow {
  /// Of the first of them that was reduced.
  std::uint64_t frame = 0;
  double time = 0;
  /// So that neither a brief peak nor a brief dip is lost.
  Extremes lowest;
  Extremes highest;
  /// As `History::trends`, but may be shorter.
  std::vector<Spread> scalars;
};

struct Trend {
  std::string name;
  std::string unit;
};

/// One reduction's results over a series, in a bounded number of rows. When they run out, each two become one.
struct History {
  /// Changes whenever rows other than the last have changed.
  std::uint64_t epoch = 0;
  RunId id;
  /// Rows count results instead of frame numbers, as they must for sums over frames.
  bool by_result = false;
  /// The page's word for what the rows count, if that is neither frames nor sums.
  std::string counts;
  std::uint64_t first = 0;
  std::uint64_t stride = 1;
  /// The centres of the patterns' columns; empty unless the results have one dimension.
  Array axis;
  /// Of the patterns. If there are more than columns, each column is the highest of some.
  std::size_t bins = 0;
  std::vector<Trend> trends;
  /// Null where no frame was reduced. Only the last is ever changed in place.
  std::vector<std::shared_ptr<HistoryRow>> rows;
};

class HistoryKeeper {
 public:
  static constexpr std::size_t most_rows = 1024;
  static constexpr std::size_t most_columns = 2048;
  static constexpr std::size_t most_trends = 128;

  /// Takes the axis from `sample`; in an energy scan, its first frame's. Has fewer rows than `most_rows` if they would
  /// not fit in `bytes`.
  HistoryKeeper(const Patterns& sample, bool row_per_frame, std::size_t bytes);

  /// Whether these results go on from the earlier ones: the same series, on the same axis.
  [[nodiscard]] bool continues_with(const Patterns& patterns) const;
  void add(const Patterns& patterns, bool with_beamline_values);

  [[nodiscard]] const History& history() const { return history_; }
  /// Shares the finished rows, and is not changed by later calls.
  [[nodiscard]] History snapshot() const;

 private:
  /// Null for a position before the last row's.
  HistoryRow* row_at(std::uint64_t position, bool& fresh);
  void add_curves(const Patterns& patterns, std::span<HistoryRow* const> rows);
  void halve();
  void add_trend(const Array& array, std::size_t column, const std::string& name, std::span<HistoryRow* const> rows);
  void add_trends(const Patterns& patterns, bool with_beamline_values, std::span<HistoryRow* const> all_rows);

  History history_;
  Buffer full_axis_;
  /// Kept so that a frame needs no allocation.
  std::vector<float> narrow_curve_;
  /// Of the rows that are being added.
  std::span<const std::uint64_t> frames_;
  std::size_t capacity_ = most_rows;
  std::uint64_t results_ = 0;
};

}  // namespace ringstream::live
