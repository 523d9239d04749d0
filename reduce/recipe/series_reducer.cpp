#include "reduce/recipe/series_reducer.hpp"

namespace ringstream {
namespace {

std::unique_ptr<OutputMaker> make_output_maker(const Output& output) {
  if (std::holds_alternative<BinnedRequest>(output.reduction->what)) return make_binned_maker(output);
  if (std::holds_alternative<RegionsRequest>(output.reduction->what)) return make_regions_maker(output);
  return make_statistics_maker(output);
}

class AllOutputs final : public SeriesReducer {
 public:
  explicit AllOutputs(std::span<const Output> outputs) {
    for (const Output& output : outputs) makers_.push_back(make_output_maker(output));
  }

  std::vector<Patterns> add(std::span<const FrameInfo> frames, std::span<const BatchResult> results) override {
    const BatchRows batch(frames, results);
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
  std::vector<std::unique_ptr<OutputMaker>> makers_;
};

}  // namespace

std::unique_ptr<SeriesReducer> make_series_reducer(std::span<const Output> outputs) {
  return std::make_unique<AllOutputs>(outputs);
}

Patterns layout_of(const Output& output) { return make_output_maker(output)->add(BatchRows{}); }

}  // namespace ringstream
