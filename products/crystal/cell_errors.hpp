#pragma once

#include "products/crystal/overlaps.hpp"

namespace ringstream::crystal {

void add_outer_product(double factor, const Strain& strain, Covariance& to);

/// The covariance of the strain: that of the fit, with what a linear fit cannot know. `lines` are those that hold it.
/// The doubt of a splitting is left out if that will be `scanned`.
Covariance whole_covariance(const Covariance& of_fit, const PawleyFit& fit, const Overlaps& overlaps,
                            std::size_t freedom, std::size_t lines, bool scanned);

struct AreaChange {
  double area = 0;
  double variance = 0;
};

/// From the area of the fitted lines to that of all which lie between two positions in the starting cell. That does not
/// jump when a line moves across an end.
AreaChange area_beyond_fit(const PawleyFit& fit, std::span<const Line> lines, double low, double high);

}  // namespace ringstream::crystal
