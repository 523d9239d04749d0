#pragma once

// Sums over frames. Signal, normalization and variance are each summed and only then divided, so the intensity is
// the frames' weighted mean.

#include <optional>
#include <span>
#include <vector>

#include "products/product.hpp"

namespace ringstream {

/// The arrays of a batch that a sum reads. It must not outlive the rows.
struct Summands {
  explicit Summands(const Rows& rows);

  std::span<const std::uint64_t> frame;
  std::span<const double> time;
  std::span<const double> exposure;
  /// These are [rows, bins]. There is a variance only with errors.
  std::span<const double> signal;
  std::span<const double> normalization;
  std::span<const double> variance;
  /// These two may be empty.
  std::span<const double> divisor;
  std::span<const std::uint8_t> uncorrected;
};

/// One row of a sum.
struct FrameSum {
  /// A frame that is NaN moves `last_frame` and is not summed.
  void add(const Summands& batch, std::size_t row);

  std::uint64_t first_frame = 0;
  std::uint64_t last_frame = 0;
  double time = 0;
  /// These two are over the frames that were summed.
  std::uint64_t frames = 0;
  double exposure = 0;
  /// Whether it lacks a frame for want of an operator's correction. Unset if no operator corrects.
  std::optional<bool> uncorrected;
  std::vector<double> signal;
  std::vector<double> normalization;
  std::vector<double> variance;
};

/// A row for each sum, with the axes and results that `layout` has for single frames.
Rows summed_rows(std::span<const FrameSum> sums, const Rows& layout);

/// Reads `sum_frames`: how many frame numbers a row covers, where 0 means the whole series.
std::optional<std::uint64_t> read_sum_frames(const ProductSettings& settings);

/// The step that sums so many frames at a time.
StepMaker frame_sum_step(std::uint64_t period, Rows layout);

}  // namespace ringstream
