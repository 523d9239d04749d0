#pragma once

// What is computed from whole frames: the non-linear integrations, and everything for float32 pixels. Each bin is
// summed by one thread in a fixed order, so results do not vary.

#include "reduce/cpu/pixels.hpp"
#include "reduce/cpu/result_rows.hpp"

namespace ringstream::cpu {

/// The corrections are copied to each entry, so that only the counts are read out of order.
struct DenseMatrix {
  BinMajorMatrix entries;
  std::vector<float> normalization;
  /// Empty without a dark.
  std::vector<float> dark;

  DenseMatrix(const Integration& integration, const Plan& plan);
};

void integrate_dense(const Integration& integration, const DenseMatrix& matrix, BinRange bins, const std::byte* frame,
                     const PixelRule& rule, const ResultRow& row);

FrameStatistics dense_statistics(const Plan& plan, const std::byte* frame, const PixelRule& rule);

/// See `ValidValues::refuses_negatives`.
bool holds_unexplained(const Plan& plan, const std::byte* frame, const PixelRule& rule);

}  // namespace ringstream::cpu
