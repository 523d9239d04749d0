#pragma once

// Brings a background from its own positions to a product's bins.

#include "products/background/measurement.hpp"
#include "storage/text/curve.hpp"

namespace ringstream {

/// A scaled background at each bin; NaN where it does not reach.
struct BinnedBackground {
  /// [slices, bins], with one slice unless it is a cake.
  std::vector<double> intensity;
  std::vector<double> variance;
  /// The radial bins that lie beyond its ends.
  std::size_t uncovered = 0;
};

struct BackgroundCurves {
  static BackgroundCurves of(const Measurement& measurement);

  /// Interpolated linearly. `wavelength` converts the units. Throws `InputError` if they cannot be.
  [[nodiscard]] BinnedBackground at(const Axis& axis, std::optional<double> wavelength, double scale) const;
  /// The same, which also throws if it covers no bin.
  [[nodiscard]] BinnedBackground covering(const Axis& axis, std::optional<double> wavelength, double scale) const;
  /// For one that names no unit: that in which its positions are the axis's centres, as they are in a pattern that was
  /// reduced with the same bins. Throws `InputError`.
  [[nodiscard]] std::string unit_told_by_bins(const Axis& axis, std::optional<double> wavelength) const;
  [[noreturn]] void refuse_without_unit() const;

  std::string origin;
  /// Of the positions; empty if it is unknown.
  std::string unit;
  /// All have the same positions.
  std::vector<Curve> slices;
  /// Of each point's error with that of the next. Without it they are taken to go together, which is the most.
  std::vector<double> correlation;
};

/// For `BackgroundCurves::correlation`, from the pixels that its bins share. Empty if that is not needed, since it has
/// the product's `axis`, or cannot be known.
std::vector<double> correlation_of_neighbours(const Measurement& measurement, const Axis& axis, GraphBuilder& graph);
/// The same for a text curve, of which only the `settings` in its header can tell it.
std::vector<double> correlation_of_neighbours(const BackgroundCurves& text, const nlohmann::json& settings,
                                              const Axis& axis, GraphBuilder& graph);

}  // namespace ringstream
