#pragma once

#include <cstddef>

#include "reduce/recipe/output.hpp"

namespace ringstream {

/// Arrays of [rows, bins]; those that the reduction does not ask for are empty. They may be shared with other
/// outputs, so a step replaces them and never writes to them.
struct BinnedRows {
  std::size_t rows = 0;
  Buffer intensity;      ///< float32
  Buffer sigma;          ///< float32
  Buffer signal;         ///< float64
  Buffer normalization;  ///< float64
};

/// What a frame is divided by; NaN if a part of it is absent, not above zero or not finite.
double frame_divisor(const Output& output, const BatchRows& batch, std::size_t row);

/// A row for each frame, divided by its `frame_divisor`.
BinnedRows normalized_rows(const Output& output, const BatchRows& batch);

/// Subtracts the background, then appends the arrays to `patterns`, or for a peak its measures.
void append_binned_rows(const Output& output, BinnedRows rows, Patterns& patterns);

std::unique_ptr<OutputMaker> make_frame_sum_maker(const Output& output);

}  // namespace ringstream
