#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "core/image.hpp"
#include "reduce/engine/sparse_matrix.hpp"

namespace ringstream {

enum class ErrorModel : std::uint8_t {
  none,
  counting,   ///< The sum of weight² · count.
  poisson,    ///< pyFAI's: the same, with each count taken as at least 1.
  azimuthal,  ///< pyFAI's: from the scatter within the bin.
  hybrid,     ///< Sigma clipping only: clips by `azimuthal` and reports `poisson`.
};

struct Mean {};

/// pyFAI's `sigma_clip`.
struct SigmaClip {
  double threshold = 5;
  int iterations = 5;
};

/// pyFAI's `medfilt1d_ng`. The median has both quantiles at one half.
struct Quantiles {
  double low = 0.5;
  double high = 0.5;
};

using Statistic = std::variant<Mean, SigmaClip, Quantiles>;

/// One matrix, and what to compute with it. For weights c, over a frame's valid pixels:
/// signal = Σ c·(count − dark), normalization = Σ c·n, intensity = signal / normalization.
struct Integration {
  std::shared_ptr<const SparseMatrix> matrix;
  /// Each pixel's n; null means 1. Finite and not 0 wherever the plan's mask is clear.
  std::shared_ptr<const Image<float>> normalization;
  /// Null means 0. Finite wherever the plan's mask is clear.
  std::shared_ptr<const Image<float>> dark;
  ErrorModel errors = ErrorModel::none;
  Statistic statistic;
  /// Also return the float64 sums.
  bool sums = false;
  /// Also return each bin's least and greatest raw count. Only for linear integrations.
  bool extrema = false;

  /// Whether it is a sum over pixels, which needs no dense frame.
  [[nodiscard]] bool linear() const {
    return std::holds_alternative<Mean>(statistic) && errors != ErrorModel::azimuthal && errors != ErrorModel::hybrid;
  }
};

/// See spots.hpp.
struct SpotSearch;

/// All that an engine computes from one decode of a frame. Shared as const, and never changed.
struct Plan {
  Shape shape;
  /// Of `shape`. Engines ignore these pixels, whether or not a matrix names them.
  Mask mask;
  std::vector<Integration> integrations;
  /// If set, `FrameStatistics` are computed, counting pixels above this value.
  std::optional<double> statistics_cut;
  /// The calibration was made upside down, so what depends on the order of pixels visits the last row first.
  bool rows_reversed = false;
  std::vector<std::shared_ptr<const SpotSearch>> spot_searches;
};

/// Keeps the unmasked entries with a weight, each bin's in pyFAI's order of visiting.
BinMajorMatrix by_bin(const SparseMatrix& matrix, const Plan& plan);

}  // namespace ringstream
