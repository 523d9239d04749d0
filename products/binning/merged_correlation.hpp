#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "products/graph.hpp"
#include "reduce/recipe/bin_weights.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

/// How the errors of bins that several detectors share go together. It is found when it is first asked for.
class MergedCorrelation {
 public:
  /// Each detector must have a calibration and a known shape. All ranges of `binning` are stated.
  MergedCorrelation(std::vector<ReductionRequest> detectors, BinningRequest binning)
      : detectors_(std::move(detectors)), binning_(std::move(binning)) {}

  /// Thread-safe.
  std::shared_ptr<const BinCorrelation> get();

 private:
  std::vector<ReductionRequest> detectors_;
  BinningRequest binning_;
  std::mutex mutex_;
  std::shared_ptr<const BinCorrelation> found_;
};

/// Where a detector's pixels are known only from a series' header, each share tells its own covariance in an array of
/// this name, [lag, bin]: that of a bin with the one `lag` further along its curve. Merged rows have one among their
/// working arrays for each detector, in the order of `included`. It has no data if the detector has told none.
inline constexpr std::string_view share_covariance_array = "sum_covariance";

Array share_covariance(const BinWeights& bins, std::size_t curve_bins);
/// Gives merged rows the last that each detector has told, so that a sum has those of all its frames.
StepMaker step_keeping_share_covariances();

}  // namespace ringstream
