#pragma once

#include <string>
#include <vector>

#include "products/fitting/points.hpp"
#include "products/fitting/window.hpp"
#include "reduce/recipe/bin_weights.hpp"

namespace ringstream {
struct MovingPixels;
}

namespace ringstream::fitting {

/// Reads and records `input`, which may be "PRODUCT.ARRAY". Returns the array's name, which may be empty.
std::string take_fit_input(ProductSettings& settings);

/// The key in `GraphBuilder::findings` under which a fit leaves `FitInput::sector_correlation`.
inline std::string sector_correlation_of(const std::string& fit) { return "the correlation of the sectors of " + fit; }

/// Some neighbouring bins of one curve. Where the axis goes round, they may run past either end.
struct Stretch {
  std::size_t row = 0;
  std::size_t sector = 0;
  std::ptrdiff_t first = 0;
  std::size_t bins = 0;
};

/// The bins whose centres lie in the range.
Stretch stretch_within(const Curves& curves, std::size_t row, std::size_t sector, Range range);

/// Gives the bins of a product honest errors, from its sigma if it has one, and from how it was integrated. Immutable.
class FitInput {
 public:
  /// For the first of the products that `reader` needs.
  FitInput(const Reduction& reader, GraphBuilder& graph);

  /// `rows` are those of the curves. `scratch` is only memory.
  void read(const Rows& rows, const Curves& curves, const Stretch& stretch, Points& points,
            std::vector<double>& scratch) const;
  /// Between what is fitted to the same bins of two neighbouring sectors, on average.
  [[nodiscard]] double sector_correlation() const { return sector_correlation_; }

 private:
  struct Bins;
  enum class Sigma : std::uint8_t { counting, poisson, scatter, other };

  void take_correlation(const BinCorrelation& correlation, bool goes_round, bool moves);
  void measure_pixels_in_bins(const Curves& curves, const MovingPixels& pixels, std::optional<double> wavelength);
  void estimate_correlation(const Rows& rows, const Stretch& stretch, Points& points) const;
  void correlate_as_shares_tell(const Rows& rows, const Stretch& stretch, Points& points) const;
  void count_pixels(const BinWeights& bins);
  void weigh_by_sigma(const Bins& bins, double frames, Points& points) const;
  void weigh_without_sigma(const Bins& bins, Points& points) const;

  Sigma sigma_ = Sigma::other;
  /// Something has been taken off the counts, which so do not tell their own variance.
  bool subtracted_ = false;
  std::size_t curve_bins_ = 0;
  std::size_t row_bins_ = 0;
  /// [lag − 1, bin of a row]
  std::vector<float> correlation_;
  double sector_correlation_ = 0;
  /// In place of that, the rows have their detectors' covariances.
  bool shares_tell_ = false;
  /// In place of that, for a detector that moves: how many bins a pixel spans along the axis, from a distance of 1 m.
  std::vector<double> pixel_spans_;
  bool spans_by_distance_ = false;
  /// In metres; NaN if the rows tell their own.
  double distance_ = NAN;
  /// For each bin of a row: as how many whole pixels it averages, and its variance at an intensity of 1. Empty if these
  /// are not known.
  std::vector<double> pixels_;
  std::vector<double> dilution_;
};

}  // namespace ringstream::fitting
