#pragma once

// Where a pattern's bins lie, as 1 / d.

#include "products/crystal/pattern.hpp"
#include "products/fitting/window.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream::crystal {

/// The bins of one row that are fitted.
struct SpacedBins {
  std::size_t first = 0;
  /// 1 / d of each, rising.
  std::vector<double> positions;
  Sampling sampling;
  /// The bins come in the opposite order, as on an axis of d.
  bool reversed = false;
};

/// Turns positions in any radial unit into 1 / d. Immutable.
class Spacings {
 public:
  /// For the first of the products that `reader` needs. Without a window, all its bins are taken.
  Spacings(const Reduction& reader, std::optional<fitting::Window> window, GraphBuilder& graph);

  /// `wavelength` is the row's own, in a scan.
  void choose_bins(std::span<const double> centres, const std::string& unit, std::optional<double> wavelength,
                   SpacedBins& bins) const;

 private:
  /// NaN if there is no such place.
  [[nodiscard]] double inverse_spacing(double position, const Unit& unit, std::optional<double> wavelength) const;

  std::optional<fitting::Window> window_;
  std::optional<double> wavelength_;
  /// Set if a radius tells an angle.
  std::optional<double> distance_;
  /// From each bin's centre to the mean place of its pixels, in bins. Empty if that is not known.
  std::vector<double> shifts_;
  /// What the grid of pixels adds to those from bin to bin, in bins too. It may be empty as well.
  Sampling ripples_;
};

}  // namespace ringstream::crystal
