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

/// The unit of a background that names none: that in which its positions are the axis's centres, as they are in a
/// pattern that was reduced with the same bins. Throws `InputError` if there is none.
std::string unit_told_by_bins(const Background& background, const Axis& axis, std::optional<double> wavelength);

[[noreturn]] void refuse_background_without_unit(const Background& background);

/// Interpolates linearly. Throws `InputError` if `unit` cannot be converted or no bin is covered.
BinnedBackground resample_background(const Background& background, const std::string& unit, const Axis& axis,
                                     std::optional<double> wavelength);

}  // namespace ringstream
