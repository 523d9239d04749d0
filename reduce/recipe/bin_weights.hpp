#pragma once

#include <vector>

#include "reduce/engine/plan.hpp"
#include "reduce/recipe/bin_correlation.hpp"

namespace ringstream {

/// What it takes to join bins once the pixels are gone. Bins are numbered as in a row of results.
struct BinWeights {
  /// Σ c·n: the `sum_normalization` of a frame in which no pixel is flagged, before any monitor. Empty if the detector
  /// moves, so that each frame has its own.
  std::vector<double> weight;
  /// Σ c: its number of pixels. Empty if `weight` is.
  std::vector<double> pixels;
  /// Σ c²: the variance of the bin's signal if each pixel's is 1.
  std::vector<double> variance;
  BinCorrelation correlation;
  /// Σ c·n·q² and Σ c·n·q⁴, with q in nm⁻¹ at each pixel's centre. Empty unless `add_moments_of_q` has found them.
  std::vector<double> q_squares;
  std::vector<double> q_fourths;

  /// Adds the pixels of another detector, which has the same bins, with their weights multiplied by `factor`.
  void add(const BinWeights& other, double factor);
};

/// Of one of the plan's integrations, without their correlation. It takes a pass over the pixels.
BinWeights sums_of_bins(const Plan& plan, std::size_t integration);
/// With it, which takes another.
BinWeights weights_of_bins(const Plan& plan, std::size_t integration);
void add_moments_of_q(const Plan& plan, std::size_t integration, const Image<double>& q, BinWeights& bins);

/// A term of the covariance of two bins' signals.
struct BinCovariance {
  std::uint32_t bin = 0;
  std::uint32_t later = 0;
  double value = 0;
};

/// Adds up the terms of each pair, which may come in any order.
BinCorrelation correlation_of_terms(std::vector<BinCovariance> terms, std::span<const double> variance);

}  // namespace ringstream
