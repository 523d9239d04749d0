#include "products/steps/background.hpp"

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

[[noreturn]] void refuse_background_without_unit(const Background& background) {
  throw InputError(
      "the background {} runs from {:g} to {:g} and names no unit; set background_unit to q_nm^-1, q_A^-1, "
      "2th_deg or whichever it is",
      background.origin, background.curve.position.front(), background.curve.position.back());
}

/// The unit of a background that names none: that in which its positions are the axis's centres, as they are in a
/// pattern that was reduced with the same bins.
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

/// A scaled background at each radial bin; NaN where its file does not reach.
struct BinnedBackground {
  std::vector<double> intensity;
  std::vector<double> variance;
  /// The bins that lie beyond the file's ends.
  std::size_t uncovered = 0;
};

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

Rows without_background(const BinnedBackground& background, Rows rows) {
  // The radial axis is the last, so every slice of a cake is a row here.
  const std::size_t bins = background.intensity.size();
  change_values<float>(rows.results, "intensity", bins,
                       [&](double value, std::size_t, std::size_t bin) { return value - background.intensity[bin]; });
  change_values<float>(rows.results, "sigma", bins, [&](double sigma, std::size_t, std::size_t bin) {
    return std::isnan(background.intensity[bin]) ? background.intensity[bin]
                                                 : std::sqrt(sigma * sigma + background.variance[bin]);
  });
  return rows;
}

}  // namespace

void check_background_unit(const Background& background, const ReductionRequest& request) {
  // The bins can tell it only if they are known before the first series, and stay as they are.
  const bool bins_are_fixed = request.geometry && expected_shape(request) && request.trust != Trust::header_wavelength;
  if (!bins_are_fixed && background.curve.unit.empty()) refuse_background_without_unit(background);
}

StepMaker background_step(const Background& background, const Axis& axis, const std::string& product,
                          GraphBuilder& graph) {
  std::string unit = background.curve.unit;
  if (unit.empty()) {
    // The bins of `radial`, which comes first, tell it for a cake too.
    std::string& told = graph.findings["the unit of " + background.origin];
    if (told.empty()) told = unit_told_by_bins(background, axis, graph.wavelength);
    unit = told;
  }
  const auto binned =
      std::make_shared<const BinnedBackground>(resample_background(background, unit, axis, graph.wavelength));
  if (binned->uncovered > 0) {
    graph.warnings.push_back(fmt::format("the background {} does not reach {} of the {} bins of '{}'; they are NaN",
                                         background.origin, binned->uncovered, axis.centres.size(), product));
  }
  return stateless_step([binned](const Rows& rows) { return without_background(*binned, rows); });
}

}  // namespace ringstream
