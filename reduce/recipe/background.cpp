#include "reduce/recipe/background.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// A unit that follows from q alone, or from q and the wavelength.
struct ScatteringUnit {
  enum class Quantity : std::uint8_t { q, two_theta, d };

  std::string_view name;
  Quantity quantity;
  /// In 1/m, radians or metres.
  double size;

  [[nodiscard]] double to_q(double value, double wavelength) const {
    if (quantity == Quantity::two_theta) return 4 * std::numbers::pi * std::sin(value * size / 2) / wavelength;
    return quantity == Quantity::d ? 2 * std::numbers::pi / (value * size) : value * size;
  }

  [[nodiscard]] double from_q(double q, double wavelength) const {
    if (quantity == Quantity::two_theta) return 2 * std::asin(q * wavelength / (4 * std::numbers::pi)) / size;
    return (quantity == Quantity::d ? 2 * std::numbers::pi / q : q) / size;
  }
};

const ScatteringUnit* find_scattering_unit(std::string_view name) {
  using enum ScatteringUnit::Quantity;
  static constexpr std::array<ScatteringUnit, 7> units{{{"q_nm^-1", q, 1e9},
                                                        {"q_A^-1", q, 1e10},
                                                        {"2th_deg", two_theta, std::numbers::pi / 180},
                                                        {"2th_rad", two_theta, 1},
                                                        {"d_m", d, 1},
                                                        {"d_nm", d, 1e-9},
                                                        {"d_A", d, 1e-10}}};
  const auto* found = std::ranges::find(units, name, &ScatteringUnit::name);
  return found == units.end() ? nullptr : found;
}

std::vector<double> centres_in_background_unit(const Background& background, const Axis& axis,
                                               std::optional<double> wavelength) {
  const std::string& unit = background.curve.unit;
  if (unit.empty() || unit == axis.unit) return axis.centres;
  const ScatteringUnit* from = find_scattering_unit(axis.unit);
  const ScatteringUnit* to = find_scattering_unit(unit);
  if (!from || !to) {
    throw InputError("the background {} is in {}, which cannot be converted to {}; only q, 2th and d can",
                     background.origin, unit, axis.unit);
  }
  constexpr auto angle = ScatteringUnit::Quantity::two_theta;
  if (!wavelength && (from->quantity == angle) != (to->quantity == angle)) {
    throw InputError("the background {} is in {}; converting it to {} needs a wavelength, and the calibration has none",
                     background.origin, unit, axis.unit);
  }
  // Between two units of angle any wavelength cancels.
  const double lambda = wavelength.value_or(1);
  std::vector<double> centres = axis.centres;
  for (double& centre : centres) centre = to->from_q(from->to_q(centre, lambda), lambda);
  return centres;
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

BinnedBackground resample_background(const Background& background, const Axis& axis, std::optional<double> wavelength) {
  const Curve& curve = background.curve;
  const std::vector<double> centres = centres_in_background_unit(background, axis, wavelength);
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
        background.origin, curve.position.front(), curve.position.back(), centres.front(), centres.back(),
        curve.unit.empty() ? axis.unit : curve.unit);
  }
  return binned;
}

}  // namespace ringstream
