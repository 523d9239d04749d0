#pragma once

// The arithmetic of the non-linear integrations, rounded as in pyFAI's Cython CSR engine. A bin's valid entries are
// visited in the order of `by_bin`. No operation may be fused or reordered.

#include <cmath>

#include "reduce/engine/fixed_point.hpp"
#include "reduce/engine/plan.hpp"

namespace ringstream {

/// One entry of a bin whose pixel is valid in this frame. All four are rounded to float32.
struct Sample {
  float weight;
  /// float(count) − dark
  float signal;
  /// float(count), or for Poisson and hybrid errors at least 1. 0 for the other models.
  float variance;
  float normalization;
};

RINGSTREAM_HOST_DEVICE inline float variance_of_count(float count, ErrorModel errors) {
  if (errors == ErrorModel::poisson || errors == ErrorModel::hybrid) return count < 1 ? 1 : count;
  return errors == ErrorModel::counting ? count : 0;
}

/// Float64 sums over samples. Use one of the two `add` functions throughout.
struct BinMoments {
  double signal = 0;
  double normalization = 0;
  double variance = 0;
  double squared_normalization = 0;
  double count = 0;

  /// Propagates the samples' own variances.
  RINGSTREAM_HOST_DEVICE void add(const Sample& sample) {
    const double weight = sample.weight;
    const double share = weight * sample.normalization;
    signal += weight * sample.signal;
    variance += weight * weight * sample.variance;
    normalization += share;
    squared_normalization += share * share;
    count += weight;
  }

  /// Takes the variance from the sample's distance to the mean before and after it. This depends on the order.
  RINGSTREAM_HOST_DEVICE void add_scatter(const Sample& sample) {
    const double weight = sample.weight;
    const double share = weight * sample.normalization;
    const bool first = squared_normalization == 0;
    const double mean_before = first ? 0 : mean();
    signal += weight * sample.signal;
    normalization += share;
    squared_normalization += share * share;
    count += weight;
    if (first) return;
    const double value = value_of(sample);
    variance += share * share * (mean_before - value) * (mean() - value);
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE double mean() const { return signal / normalization; }

  /// Sigma clipping drops a sample whose `value_of` is further than this from the mean. Chauvenet's criterion raises
  /// the threshold in large bins. If this is NaN, nothing is dropped.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE double clip_distance(double threshold) const {
    constexpr double root_of_two_pi = 2.5066282746310002;
    const double chauvenet = sqrt(2 * log(fmax(count, 3.0) / root_of_two_pi));
    return fmax(threshold, chauvenet) * sqrt(variance / squared_normalization);
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE BinSums sums() const { return {signal, normalization, variance}; }

  RINGSTREAM_HOST_DEVICE static double value_of(const Sample& sample) {
    return static_cast<double>(sample.signal) / static_cast<double>(sample.normalization);
  }
};

/// What quantiles sort by, rising. Equal keys keep their order of visiting; 0 and −0 are equal.
RINGSTREAM_HOST_DEVICE inline float quantile_key(const Sample& sample) {
  return sample.signal / sample.normalization + 0.0F;
}

/// How much of the bin a sample spans.
RINGSTREAM_HOST_DEVICE inline float quantile_span(const Sample& sample) { return sample.normalization * sample.weight; }

/// Whether a sorted sample lies wholly between the quantiles, or covers both. Spans are summed in float64 in sorted
/// order: `before` and `after` are that sum around this sample, `low` and `high` the quantiles times the total, and
/// each of the four is then rounded to float32.
RINGSTREAM_HOST_DEVICE inline bool is_within(float before, float after, float low, float high) {
  return (low <= before && after <= high) || (before <= low && high <= after);
}

/// Adds a sample that `is_within` the quantiles, unless it spans nothing. The products are rounded to float32.
template <typename Sums>
RINGSTREAM_HOST_DEVICE void add_to_quantile(Sums& sums, const Sample& sample) {
  if (quantile_span(sample) == 0) return;
  sums.signal += sample.signal * sample.weight;
  sums.variance += sample.variance * sample.weight * sample.weight;
  sums.normalization += quantile_span(sample);
}

}  // namespace ringstream
