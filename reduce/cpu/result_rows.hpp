#pragma once

#include "reduce/engine/engine.hpp"
#include "reduce/engine/fixed_point.hpp"

namespace ringstream::cpu {

struct BinRange {
  std::size_t begin;
  std::size_t end;
};

/// One frame's row of an integration's arrays.
class ResultRow {
 public:
  ResultRow(const IntegrationResult& arrays, std::size_t frame, std::size_t bins)
      : arrays_(arrays), first_(frame * bins) {}

  void set(std::size_t bin, const BinSums& sums) const {
    arrays_.intensity.as<float>()[first_ + bin] = sums.intensity();
    if (!arrays_.sigma.empty()) arrays_.sigma.as<float>()[first_ + bin] = sums.sigma();
    if (arrays_.signal.empty()) return;
    arrays_.signal.as<double>()[first_ + bin] = sums.signal;
    arrays_.normalization.as<double>()[first_ + bin] = sums.normalization;
    if (!arrays_.variance.empty()) arrays_.variance.as<double>()[first_ + bin] = sums.variance;
  }

  /// A minimum above the maximum means that no pixel is valid.
  void set_extrema(std::size_t bin, double minimum, double maximum) const {
    if (arrays_.minimum.empty()) return;
    arrays_.minimum.as<double>()[first_ + bin] = minimum <= maximum ? minimum : NAN;
    arrays_.maximum.as<double>()[first_ + bin] = minimum <= maximum ? maximum : NAN;
  }

  void clear(BinRange bins) const {
    for (std::size_t bin = bins.begin; bin < bins.end; ++bin) {
      set(bin, {});
      set_extrema(bin, 1, 0);
    }
  }

 private:
  const IntegrationResult& arrays_;
  std::size_t first_;
};

}  // namespace ringstream::cpu
