#include "reduce/recipe/background.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "core/errors.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

std::vector<double> centres_in_unit(const Axis& axis, std::string_view unit, std::optional<double> wavelength) {
  const Unit& from = find_unit(axis.unit);
  const Unit& to = find_unit(unit);
  std::vector<double> centres = axis.centres;
  for (double& centre : centres) centre = convert_position(centre, from, to, wavelength);
  return centres;
}

/// Whether the positions are a run of the centres, as printed. Empty bins may have been left out.
bool positions_are_centres(const std::vector<double>& positions, std::vector<double> centres) {
  constexpr double printed_precision = 2e-6;
  std::erase_if(centres, [](double centre) { return !std::isfinite(centre); });
  std::ranges::sort(centres);
  const auto nearest = [&](double position) {
    return std::ranges::lower_bound(centres, position - printed_precision * std::abs(position));
  };
  const auto is_centre = [&](double position) {
    const auto found = nearest(position);
    return found != centres.end() && *found <= position + printed_precision * std::abs(position);
  };
  return std::ranges::all_of(positions, is_centre) &&
         nearest(positions.back()) - nearest(positions.front()) < 2 * std::ssize(positions);
}

/// A place on a curve, `fraction` of the way from one point to the next.
struct CurvePlace {
  std::size_t index = 0;
  double fraction = 0;

  [[nodiscard]] double of(const std::vector<double>& values) const {
    // Not std::lerp, which loses a NaN on one side.
    return fraction == 0 ? values[index] : values[index] + fraction * (values[index + 1] - values[index]);
  }
};

std::optional<CurvePlace> locate_on_curve(const Curve& curve, double position) {
  // Printed positions are rounded. That must not push a bin off the end, or onto the empty bin next to it.
  constexpr double slack = 0.05;
  const std::vector<double>& x = curve.position;
  const auto index = static_cast<std::size_t>(std::upper_bound(x.begin() + 1, x.end() - 1, position) - x.begin()) - 1;
  const double fraction = (position - x[index]) / (x[index + 1] - x[index]);
  if (std::isnan(fraction) || fraction < -slack || fraction > 1 + slack) return std::nullopt;
  if (fraction <= 0 || (fraction < slack && std::isnan(curve.intensity[index + 1]))) return CurvePlace{index};
  if (fraction >= 1 || (fraction > 1 - slack && std::isnan(curve.intensity[index]))) return CurvePlace{index + 1};
  return CurvePlace{index, fraction};
}

}  // namespace

std::string unit_told_by_bins(const Background& background, const Axis& axis, std::optional<double> wavelength) {
  // The axis's own unit, and those that text formats are written in.
  for (const std::string& unit : std::initializer_list<std::string>{axis.unit, "2th_deg", "q_A^-1", "q_nm^-1"}) {
    const bool convertible = unit == axis.unit || (wavelength && find_unit(axis.unit).quantity != Quantity::radius);
    if (convertible && positions_are_centres(background.curve.position, centres_in_unit(axis, unit, wavelength))) {
      return unit;
    }
  }
  refuse_background_without_unit(background);
}

void refuse_background_without_unit(const Background& background) {
  throw InputError(
      "the background {} runs from {:g} to {:g} and names no unit; set background_unit to q_nm^-1, q_A^-1, "
      "2th_deg or whichever it is",
      background.origin, background.curve.position.front(), background.curve.position.back());
}

BinnedBackground resample_background(const Background& background, const std::string& unit, const Axis& axis,
                                     std::optional<double> wavelength) {
  const Curve& curve = background.curve;
  std::vector<double> centres;
  try {
    centres = centres_in_unit(axis, unit, wavelength);
  } catch (const InputError& error) {
    throw InputError("the background {} is in {}: {}", background.origin, unit, error.what());
  }
  BinnedBackground binned;
  for (const double centre : centres) {
    const std::optional<CurvePlace> place = locate_on_curve(curve, centre);
    const double sigma = place && !curve.sigma.empty() ? background.scale * place->of(curve.sigma) : 0;
    binned.intensity.push_back(place ? background.scale * place->of(curve.intensity)
                                     : std::numeric_limits<double>::quiet_NaN());
    binned.variance.push_back(sigma * sigma);
    if (!place) ++binned.uncovered;
  }
  if (binned.uncovered == centres.size()) {
    throw InputError(
        "the background {} runs from {:g} to {:g}, but the bins from {:g} to {:g} {}; if it is in another unit, set "
        "background_unit",
        background.origin, curve.position.front(), curve.position.back(), centres.front(), centres.back(), unit);
  }
  return binned;
}

}  // namespace ringstream
