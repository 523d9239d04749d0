#pragma once

#include <cstddef>

#include "reduce/engine/fixed_point.hpp"

namespace ringstream::gpu {

/// An `IntegrationResult` on the card: arrays of [frames, bins], null where not asked for.
struct BinOutputs {
  float* intensity;
  float* sigma;
  double* signal;
  double* normalization;
  double* variance;
  double* minimum;
  double* maximum;

  RINGSTREAM_HOST_DEVICE void store(std::size_t index, const BinSums& sums) const {
    intensity[index] = sums.intensity();
    if (sigma != nullptr) sigma[index] = sums.sigma();
    if (signal != nullptr) signal[index] = sums.signal;
    if (normalization != nullptr) normalization[index] = sums.normalization;
    if (variance != nullptr) variance[index] = sums.variance;
  }
};

}  // namespace ringstream::gpu
