#include "reduce/recipe/binned_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reduce/recipe/peak.hpp"

namespace ringstream {
namespace {

const BinnedRequest& binned_request_of(const Output& output) { return std::get<BinnedRequest>(output.reduction->what); }

/// A new array of `step(value, row, column)`.
template <typename T, typename Step>
Buffer map_rows(const Buffer& values, std::size_t columns, const Step& step) {
  if (values.empty()) return {};
  Buffer result = Buffer::allocate(values.size());
  const std::span<const T> from = values.as<const T>();
  const std::span<T> to = result.as<T>();
  for (std::size_t row = 0; row < from.size() / columns; ++row) {
    for (std::size_t column = 0; column < columns; ++column) {
      to[row * columns + column] = static_cast<T>(step(from[row * columns + column], row, column));
    }
  }
  return result;
}

void subtract_background(const BinnedBackground& background, BinnedRows& rows) {
  // The radial axis is the last, so every slice of a cake is a row here.
  const std::size_t bins = background.intensity.size();
  rows.intensity = map_rows<float>(rows.intensity, bins, [&](double value, std::size_t, std::size_t bin) {
    return value - background.intensity[bin];
  });
  rows.sigma = map_rows<float>(rows.sigma, bins, [&](double sigma, std::size_t, std::size_t bin) {
    return std::isnan(background.intensity[bin]) ? background.intensity[bin]
                                                 : std::sqrt(sigma * sigma + background.variance[bin]);
  });
}

void append_peaks(const Output& output, const BinnedRows& rows, Patterns& patterns) {
  const Array& axis = output.axes.back();
  const std::span<const double> positions = axis.data.as<const double>();
  PeakMeter meter({positions.begin(), positions.end()}, binned_request_of(output).peak->baseline_bins);
  std::vector<Peak> peaks(rows.rows);
  for (std::size_t row = 0; row < rows.rows; ++row) {
    peaks[row] = meter.measure(rows.intensity.as<const float>().subspan(row * positions.size(), positions.size()));
  }

  std::erase_if(patterns.arrays, [](const Array& array) { return !array.per_frame(); });
  const auto add_column = [&](const char* name, double Peak::* field, const std::string& unit) {
    patterns.arrays.push_back(frame_column(name, rows.rows, [&](std::size_t row) { return peaks[row].*field; }, unit));
  };
  add_column("area", &Peak::area, "");
  add_column("centre", &Peak::centre, axis.unit);
  add_column("width", &Peak::width, axis.unit);
  add_column("height", &Peak::height, "");
}

class PerFrameMaker final : public OutputMaker {
 public:
  explicit PerFrameMaker(const Output& output) : output_(output) {}

  Patterns add(const BatchRows& batch) override {
    Patterns patterns = batch.start_patterns(output_);
    append_binned_rows(output_, normalized_rows(output_, batch), patterns);
    batch.add_values(patterns);
    return patterns;
  }

 private:
  const Output& output_;
};

}  // namespace

double frame_divisor(const Output& output, const BatchRows& batch, std::size_t row) {
  constexpr double absent = std::numeric_limits<double>::quiet_NaN();
  const FrameNormalization& by = binned_request_of(output).normalize_by;
  const FrameInfo& frame = batch.frame(row);
  double divisor = 1;
  // Each is judged alone: without beam two monitors may both read below zero, and their product would pass.
  const auto include = [&](double factor) { divisor *= factor > 0 ? factor : absent; };
  if (by.exposure) include(frame.exposure);
  for (const std::string& name : by.monitor) {
    const auto found = frame.values.find(name);
    include(found == frame.values.end() ? absent : found->second);
  }
  if (output.divisor) {
    const auto& [result, bin, weight] = *output.divisor;
    // A saturated pixel would be missing from the sum, and it is the one that counts most.
    const bool whole = batch.row_of<double>(result, &IntegrationResult::normalization, row)[bin] > weight - 0.5;
    include(whole ? batch.row_of<double>(result, &IntegrationResult::signal, row)[bin] : absent);
  }
  return std::isnormal(divisor) ? divisor : absent;
}

BinnedRows normalized_rows(const Output& output, const BatchRows& batch) {
  const BinnedRequest& request = binned_request_of(output);
  BinnedRows rows{.rows = batch.size()};
  rows.intensity = batch.rows_of(output.result, &IntegrationResult::intensity, DataType::float32);
  if (request.errors != ErrorModel::none) {
    rows.sigma = batch.rows_of(output.result, &IntegrationResult::sigma, DataType::float32);
  }
  if (request.sums) {
    rows.signal = batch.rows_of(output.result, &IntegrationResult::signal, DataType::float64);
    rows.normalization = batch.rows_of(output.result, &IntegrationResult::normalization, DataType::float64);
  }
  if (!request.normalize_by.any()) return rows;

  std::vector<double> divisors(rows.rows);
  for (std::size_t row = 0; row < rows.rows; ++row) divisors[row] = frame_divisor(output, batch, row);
  const std::size_t bins = output.result.bins;
  rows.intensity = map_rows<float>(rows.intensity, bins,
                                   [&](double value, std::size_t row, std::size_t) { return value / divisors[row]; });
  rows.sigma = map_rows<float>(rows.sigma, bins,
                               [&](double sigma, std::size_t row, std::size_t) { return sigma / divisors[row]; });
  rows.normalization = map_rows<double>(rows.normalization, bins,
                                        [&](double sum, std::size_t row, std::size_t) { return sum * divisors[row]; });
  return rows;
}

void append_binned_rows(const Output& output, BinnedRows rows, Patterns& patterns) {
  const BinnedRequest& request = binned_request_of(output);
  if (output.background) subtract_background(*output.background, rows);
  if (request.peak) {
    append_peaks(output, rows, patterns);
    return;
  }

  std::vector<std::size_t> shape{rows.rows};
  std::vector<std::string> dims{"frame"};
  for (const Array& axis : output.axes) {
    shape.push_back(axis.shape.front());
    dims.push_back(axis.name);
  }
  const auto add_array = [&](const char* name, DataType type, Buffer& data) {
    patterns.arrays.push_back({name, type, shape, dims, "", std::move(data)});
  };
  add_array("intensity", DataType::float32, rows.intensity);
  if (request.errors != ErrorModel::none) add_array("sigma", DataType::float32, rows.sigma);
  if (request.sums) {
    add_array("sum_signal", DataType::float64, rows.signal);
    add_array("sum_normalization", DataType::float64, rows.normalization);
  }
}

std::unique_ptr<OutputMaker> make_binned_maker(const Output& output) {
  if (binned_request_of(output).sum_frames) return make_frame_sum_maker(output);
  return std::make_unique<PerFrameMaker>(output);
}

}  // namespace ringstream
