#pragma once

#include "products/crystal/overlaps.hpp"

namespace ringstream::crystal {

void add_outer_product(double factor, const Strain& strain, Covariance& to);

/// The covariance of the strain: that of the fit, with what a linear fit cannot know. `lines` are those that hold it.
Covariance whole_covariance(const Covariance& of_fit, const PawleyFit& fit, const Overlaps& overlaps,
                            std::size_t freedom, std::size_t lines);

}  // namespace ringstream::crystal
