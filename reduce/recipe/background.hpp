#pragma once

#include <optional>
#include <vector>

#include "reduce/recipe/request.hpp"

namespace ringstream {

/// A scaled background at each radial bin; NaN where its file does not reach.
struct BinnedBackground {
  std::vector<double> intensity;
  std::vector<double> variance;
  /// The bins that lie beyond the file's ends.
  std::size_t uncovered = 0;
};

/// Interpolates linearly. Throws `InputError` if the units cannot be converted or no bin is covered.
BinnedBackground resample_background(const Background& background, const Axis& axis, std::optional<double> wavelength);

}  // namespace ringstream
