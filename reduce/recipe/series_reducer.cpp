#include "reduce/recipe/series_reducer.hpp"

#include <cmath>

#include "core/log.hpp"
#include "reduce/recipe/binned_rows.hpp"

namespace ringstream {
namespace {

std::unique_ptr<OutputMaker> make_output_maker(const Output& output) {
  if (std::holds_alternative<BinnedRequest>(output.reduction->what)) return make_binned_maker(output);
  if (std::holds_alternative<RegionsRequest>(output.reduction->what)) return make_regions_maker(output);
  return make_statistics_maker(output);
}

std::string names_of_divisors(const FrameNormalization& by) {
  std::string names = by.exposure ? "exposure time" : "";
  const auto add = [&](const std::string& name) { names += (names.empty() ? "" : " or ") + name; };
  for (const std::string& name : by.monitor) add("value " + name);
  if (by.region)
    add("sum of " + by.region->reduction + "." + by.region->region + " (which needs every unmasked pixel valid)");
  return names;
}

/// Returns whether there was such a frame.
bool warn_of_frame_without_divisor(const Output& output, const BatchRows& batch) {
  const auto* binned = std::get_if<BinnedRequest>(&output.reduction->what);
  if (!binned || !binned->normalize_by.any()) return false;
  for (std::size_t row = 0; row < batch.size(); ++row) {
    if (!std::isnan(frame_divisor(output, batch, row))) continue;
    log::warning(
        "'{}' cannot normalize frame {}, whose {} is unknown or not above zero; such frames are NaN, and left out of "
        "sums",
        output.reduction->name, batch.frame(row).number, names_of_divisors(binned->normalize_by));
    return true;
  }
  return false;
}

class AllOutputs final : public SeriesReducer {
 public:
  explicit AllOutputs(std::span<const Output> outputs) : outputs_(outputs) {
    for (const Output& output : outputs) makers_.push_back(make_output_maker(output));
  }

  std::vector<Patterns> add(std::span<const FrameInfo> frames, std::span<const BatchResult> results) override {
    const BatchRows batch(frames, results);
    for (const Output& output : outputs_) warned_ = warned_ || warn_of_frame_without_divisor(output, batch);
    std::vector<Patterns> all;
    all.reserve(makers_.size());
    for (const auto& maker : makers_) {
      Patterns patterns = maker->add(batch);
      const bool has_rows = patterns.arrays.front().shape.front() > 0;
      if (has_rows) all.push_back(std::move(patterns));
    }
    return all;
  }

  std::vector<Patterns> finish() override {
    std::vector<Patterns> all;
    for (const auto& maker : makers_) {
      if (std::optional<Patterns> rest = maker->finish()) all.push_back(std::move(*rest));
    }
    return all;
  }

 private:
  std::span<const Output> outputs_;
  std::vector<std::unique_ptr<OutputMaker>> makers_;
  /// Once in a series is enough.
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<SeriesReducer> make_series_reducer(std::span<const Output> outputs) {
  return std::make_unique<AllOutputs>(outputs);
}

Patterns layout_of(const Output& output) { return make_output_maker(output)->add(BatchRows{}); }

}  // namespace ringstream
