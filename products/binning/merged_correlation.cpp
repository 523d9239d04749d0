#include "products/binning/merged_correlation.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "reduce/recipe/pixel_tables.hpp"
#include "reduce/recipe/recipe.hpp"

namespace ringstream {
namespace {

/// Of one detector's signal at an even intensity, where a pixel's count goes with its solid angle.
std::vector<double> variance_of_share(const SparseMatrix& matrix, const Mask& mask, const Image<float>& solid_angle) {
  std::vector<double> variance(matrix.bins);
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    if (mask.values[pixel] != 0) continue;
    for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
      const double weight = matrix.weight[entry];
      variance[matrix.bin[entry]] += weight * weight * solid_angle.values[pixel];
    }
  }
  return variance;
}

class KeepingCovariancesStep final : public Step {
 public:
  Rows add(const Rows& input) override {
    Rows rows = input;
    kept_.resize(rows.working.size());
    for (std::size_t place = 0; place < kept_.size(); ++place) {
      Array& array = rows.working[place];
      if (array.name != share_covariance_array) continue;
      if (!array.data.empty() || kept_[place].data.empty()) kept_[place] = array;
      array = kept_[place];
    }
    return rows;
  }

 private:
  std::vector<Array> kept_;
};

}  // namespace

Array share_covariance(const BinWeights& bins, std::size_t curve_bins) {
  constexpr std::size_t longest_lag = 64;
  const std::size_t count = bins.variance.size();
  std::vector<double> table = bins.variance;
  bins.correlation.for_each_pair(0, count, [&](std::size_t bin, std::size_t later, double shared) {
    if (bin / curve_bins != later / curve_bins) return;
    // The two ends of a profile are neighbours.
    const bool wraps = 2 * (later - bin) > curve_bins;
    const std::size_t lag = wraps ? curve_bins - (later - bin) : later - bin;
    if (lag > longest_lag) return;
    table.resize(std::max(table.size(), (lag + 1) * count));
    table[lag * count + (wraps ? later : bin)] = shared * std::sqrt(bins.variance[bin] * bins.variance[later]);
  });
  return {.name = std::string(share_covariance_array),
          .type = DataType::float64,
          .shape = {table.size() / count, count},
          .dims = {"lag", "bin"},
          .data = Buffer::copy_of<double>(table)};
}

StepMaker step_keeping_share_covariances() {
  return [](SeriesContext& /*series*/) { return std::make_unique<KeepingCovariancesStep>(); };
}

std::shared_ptr<const BinCorrelation> MergedCorrelation::get() {
  const std::scoped_lock lock(mutex_);
  if (found_) return found_;
  // The detectors are independent, so their variances and covariances add up.
  std::vector<double> variance;
  std::vector<std::map<std::uint32_t, double>> covariance;
  ThreadPool pool(0);
  for (const ReductionRequest& request : detectors_) {
    PixelTables tables(request, request.geometry, expected_shape(request).value(), pool, nullptr);
    const std::shared_ptr<const SparseMatrix> matrix = tables.binning(binning_).matrix;
    const PixelCorrections solid_angle = tables.corrections({.absolute_solid_angle = true});
    const std::vector<double> own = variance_of_share(*matrix, tables.static_mask, *solid_angle.normalization);
    variance.resize(own.size());
    covariance.resize(own.size());
    for (std::size_t bin = 0; bin < own.size(); ++bin) variance[bin] += own[bin];
    tables.correlation(matrix)->for_each_pair(0, own.size(), [&](std::size_t bin, std::size_t later, double shared) {
      covariance[bin][static_cast<std::uint32_t>(later)] += shared * std::sqrt(own[bin] * own[later]);
    });
  }

  BinCorrelation all{.first = {0}};
  for (std::size_t bin = 0; bin < variance.size(); ++bin) {
    for (const auto& [later, shared] : covariance[bin]) {
      all.other.push_back(later);
      all.coefficient.push_back(static_cast<float>(shared / std::sqrt(variance[bin] * variance[later])));
    }
    all.first.push_back(static_cast<std::uint32_t>(all.other.size()));
  }
  found_ = std::make_shared<const BinCorrelation>(all.other.empty() ? BinCorrelation() : std::move(all));
  return found_;
}

}  // namespace ringstream
