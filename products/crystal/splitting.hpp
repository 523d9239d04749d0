#pragma once

// Cells with two free numbers that all but have a higher symmetry, as a tetragonal one does that is nearly cubic.

#include <optional>

#include "products/crystal/pawley.hpp"

namespace ringstream::crystal {

/// The second strain at which the most pairs of the first lines meet, within `reach` of that in `strain`. None if there
/// are fewer than `least_pairs` for each line.
std::optional<double> closing_strain(std::span<const Line> lines, const Strain& strain, double reach,
                                     double least_pairs);

/// Blends that are not resolved widen with the square of the splitting, and hardly tell its sign. So the likelihood is
/// no parabola, and its curvature no error. This fits a pattern again at other splittings. It keeps only its memory.
class SplittingScan {
 public:
  struct Sample {
    Strain strain{};
    /// In the units of a deviance.
    double cost = 0;
  };

  /// `sigma` is what the fit gives for its second strain, and `resolved` the change that parts lines by their width.
  void scan(const PawleyFit& fit, double closing, double sigma, double resolved);

  [[nodiscard]] const Sample& best() const;
  /// By how much that costs less than the fit that was scanned.
  [[nodiscard]] double gain() const { return samples_.front().cost - best().cost; }
  /// Widens the covariance of the fit, so that it holds the splittings that fit nearly as well.
  void cover(Covariance& covariance) const;

 private:
  /// Returns its cost.
  double try_splitting(double splitting, bool held);

  PawleyFit fit_;
  std::vector<Sample> samples_;
};

}  // namespace ringstream::crystal
