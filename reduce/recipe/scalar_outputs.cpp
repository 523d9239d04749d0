// The outputs of raw counts: statistics of the whole frame, and of regions.

#include <limits>

#include "reduce/recipe/output.hpp"

namespace ringstream {
namespace {

class StatisticsMaker final : public OutputMaker {
 public:
  explicit StatisticsMaker(const Output& output) : output_(output) {}

  Patterns add(const BatchRows& batch) override {
    Patterns patterns = batch.start_patterns(output_);
    const auto add_column = [&](const char* name, auto FrameStatistics::* field, const char* unit) {
      const auto value = [&](std::size_t row) { return batch.statistics(output_.result.plan, row).*field; };
      patterns.arrays.push_back(frame_column(name, batch.size(), value, unit));
    };
    add_column("total", &FrameStatistics::total, "counts");
    add_column("maximum", &FrameStatistics::maximum, "counts");
    add_column("flagged", &FrameStatistics::flagged, "");
    add_column("above_cut", &FrameStatistics::above_cut, "");
    batch.add_values(patterns);
    return patterns;
  }

 private:
  const Output& output_;
};

class RegionsMaker final : public OutputMaker {
 public:
  explicit RegionsMaker(const Output& output)
      : output_(output), names_(std::get<RegionsRequest>(output.reduction->what).names()) {}

  Patterns add(const BatchRows& batch) override {
    const auto rows = [&](Buffer IntegrationResult::* field) {
      return batch.rows_of(output_.result, field, DataType::float64);
    };
    const Buffer sum = rows(&IntegrationResult::signal);
    const Buffer pixels = rows(&IntegrationResult::normalization);
    const Buffer mean = Buffer::allocate(sum.size());
    for (std::size_t index = 0; index < batch.size() * names_.size(); ++index) {
      const double count = pixels.as<double>()[index];
      mean.as<double>()[index] = count > 0 ? sum.as<double>()[index] / count : std::numeric_limits<double>::quiet_NaN();
    }

    Patterns patterns = batch.start_patterns(output_);
    patterns.labels["region"] = names_;
    const auto add_array = [&](const char* name, const Buffer& data, const char* unit) {
      patterns.arrays.push_back(
          {name, DataType::float64, {batch.size(), names_.size()}, {"frame", "region"}, unit, data});
    };
    add_array("sum", sum, "counts");
    add_array("mean", mean, "counts");
    add_array("minimum", rows(&IntegrationResult::minimum), "counts");
    add_array("maximum", rows(&IntegrationResult::maximum), "counts");
    add_array("pixels", pixels, "");
    batch.add_values(patterns);
    return patterns;
  }

 private:
  const Output& output_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<OutputMaker> make_regions_maker(const Output& output) { return std::make_unique<RegionsMaker>(output); }

std::unique_ptr<OutputMaker> make_statistics_maker(const Output& output) {
  return std::make_unique<StatisticsMaker>(output);
}

}  // namespace ringstream
