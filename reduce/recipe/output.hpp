#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reduce/recipe/background.hpp"
#include "reduce/recipe/recipe.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

/// Where among the engine's results something is found.
struct ResultPlace {
  std::size_t plan = 0;
  std::size_t integration = 0;
  /// Of the integration.
  std::size_t bins = 0;
};

/// One region of a regions output.
struct RegionPlace {
  ResultPlace result;
  std::size_t bin = 0;
  /// Of its unmasked pixels.
  double weight = 0;
};

/// A reduction, compiled.
struct Output {
  const Reduction* reduction = nullptr;
  ResultPlace result;
  /// In the order of a row's dimensions, each named as its dimension.
  std::vector<Array> axes;
  /// The region whose sum it is divided by.
  std::optional<RegionPlace> divisor;
  std::optional<BinnedBackground> background;
};

/// The good frames of a batch, and their results.
class BatchRows {
 public:
  /// A batch of no frames.
  BatchRows() : BatchRows({}, {}) {}
  BatchRows(std::span<const FrameInfo> frames, std::span<const BatchResult> results);

  [[nodiscard]] std::size_t size() const { return kept_.size(); }
  [[nodiscard]] const FrameInfo& frame(std::size_t row) const { return frames_[kept_[row]]; }
  [[nodiscard]] const FrameStatistics& statistics(std::size_t plan, std::size_t row) const {
    return results_[plan].statistics[kept_[row]];
  }

  template <typename T>
  [[nodiscard]] std::span<const T> row_of(ResultPlace place, Buffer IntegrationResult::* field, std::size_t row) const {
    return buffer(place, field).as<const T>().subspan(kept_[row] * place.bins, place.bins);
  }

  /// All rows: the engine's own memory, unless a frame is left out.
  [[nodiscard]] Buffer rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const;

  /// Patterns that so far hold `frame`, `time`, `exposure` and the output's axes.
  [[nodiscard]] Patterns start_patterns(const Output& output) const;
  /// Appends the beamline values.
  void add_values(Patterns& patterns) const;

 private:
  [[nodiscard]] const Buffer& buffer(ResultPlace place, Buffer IntegrationResult::* field) const {
    return results_[place.plan].integrations[place.integration].*field;
  }

  std::span<const FrameInfo> frames_;
  std::span<const BatchResult> results_;
  std::vector<std::size_t> kept_;
  std::vector<Array> stamps_;
  std::vector<Array> values_;
};

/// Makes one output's patterns during one series.
class OutputMaker {
 public:
  virtual ~OutputMaker() = default;

  /// May have no rows.
  virtual Patterns add(const BatchRows& batch) = 0;
  virtual std::optional<Patterns> finish() { return std::nullopt; }
};

std::unique_ptr<OutputMaker> make_binned_maker(const Output& output);
std::unique_ptr<OutputMaker> make_regions_maker(const Output& output);
std::unique_ptr<OutputMaker> make_statistics_maker(const Output& output);

/// Patterns with the output's name, unit and axes, after the arrays `stamps`.
Patterns start_patterns(const Output& output, std::span<const Array> stamps);

/// An array with one number for each frame, which `value(row)` gives.
template <typename Value>
Array frame_column(std::string name, std::size_t rows, const Value& value, std::string unit = {}) {
  using T = decltype(value(rows));
  const Buffer data = Buffer::allocate(rows * sizeof(T));
  for (std::size_t row = 0; row < rows; ++row) data.as<T>()[row] = value(row);
  return {std::move(name), data_type_of<T>(), {rows}, {"frame"}, std::move(unit), data};
}

}  // namespace ringstream
