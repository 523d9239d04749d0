#pragma once

// What is left over by a Pawley fit.

#include "products/crystal/pawley.hpp"

namespace ringstream::crystal {

/// The peaks that the residuals show beside the phase's lines, and which the search could not tell from those.
std::vector<fitting::PseudoVoigt> hidden_peaks(const PawleyFit& fit, const fitting::Points& points);

/// By what share of their height the phase's lines usually miss their points, beyond the noise. Blends of more than
/// `most_lines` are left out.
double shape_misfit(const PawleyFit& fit, const fitting::Points& points, std::size_t most_lines = SIZE_MAX);

struct Scatter {
  /// Reduced, of all points.
  double chi2 = 0;
  /// What the points' sigmas must be multiplied by, to judge by those between the peaks, whose shape does not matter.
  double noise = 1;
};

Scatter scatter_of(const PawleyFit& fit, const fitting::Points& points);

}  // namespace ringstream::crystal
