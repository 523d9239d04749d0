#include "reduce/geometry/units.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/errors.hpp"

namespace ringstream {
namespace {

constexpr double degrees_in_radian = 180 / std::numbers::pi;

constexpr auto known_units = std::to_array<Unit>({
    {"q_nm^-1", Quantity::q, 1},
    {"q_A^-1", Quantity::q, 0.1},
    {"2th_deg", Quantity::two_theta, degrees_in_radian},
    {"2th_rad", Quantity::two_theta, 1},
    {"r_mm", Quantity::radius, 1000},
    {"r_m", Quantity::radius, 1},
    {"d_A", Quantity::d, 1e10},
    {"d_nm", Quantity::d, 1e9},
    {"d_m", Quantity::d, 1},
    {"d*2_A^-2", Quantity::d_star_squared, 0.01},
    {"d*2_nm^-2", Quantity::d_star_squared, 1},
    {"log10(q.m)_None", Quantity::log10_q_m, 1},
    {"log(q.nm)_None", Quantity::log_q_nm, 1},
    {"log(1+q.nm)_None", Quantity::log1p_q_nm, 1},
    {"log(1+q.A)_None", Quantity::log1p_q_angstrom, 1},
    {"arcsinh(q.nm)_None", Quantity::arcsinh_q_nm, 1},
    {"arcsinh(q.A)_None", Quantity::arcsinh_q_angstrom, 1},
    {"chi_deg", Quantity::chi, degrees_in_radian},
    {"chi_rad", Quantity::chi, 1},
    {"qip_nm^-1", Quantity::q_in_plane, 1},
    {"qip_A^-1", Quantity::q_in_plane, 0.1},
    {"qoop_nm^-1", Quantity::q_out_of_plane, 1},
    {"qoop_A^-1", Quantity::q_out_of_plane, 0.1},
});

constexpr double radians_in_turn = 2 * std::numbers::pi;

/// q is in 1/nm. `largest_q` is that of backscattering.
double q_at_position(double value, Quantity quantity, double largest_q) {
  switch (quantity) {  // clang-format off
    case Quantity::two_theta: return largest_q * std::sin(std::min(value, std::numbers::pi) / 2);
    case Quantity::d: return 1e-9 * radians_in_turn / value;
    case Quantity::d_star_squared: return radians_in_turn * std::sqrt(value);
    case Quantity::log10_q_m: return 1e-9 * std::pow(10, value);
    case Quantity::log_q_nm: return std::exp(value);
    case Quantity::log1p_q_nm: return std::expm1(value);
    case Quantity::log1p_q_angstrom: return 10 * std::expm1(value);
    case Quantity::arcsinh_q_nm: return std::sinh(value);
    case Quantity::arcsinh_q_angstrom: return 10 * std::sinh(value);
    default: return value;
  }  // clang-format on
}

double position_at_q(double q, Quantity quantity, double largest_q) {
  switch (quantity) {  // clang-format off
    case Quantity::two_theta: return 2 * std::asin(q / largest_q);
    case Quantity::d: return 1e-9 * radians_in_turn / q;
    case Quantity::d_star_squared: return q * q / (radians_in_turn * radians_in_turn);
    case Quantity::log10_q_m: return std::log10(1e9 * q);
    case Quantity::log_q_nm: return std::log(q);
    case Quantity::log1p_q_nm: return std::log1p(q);
    case Quantity::log1p_q_angstrom: return std::log1p(q / 10);
    case Quantity::arcsinh_q_nm: return std::asinh(q);
    case Quantity::arcsinh_q_angstrom: return std::asinh(q / 10);
    default: return q;
  }  // clang-format on
}

}  // namespace

const Unit& find_unit(std::string_view name) {
  for (const Unit& unit : known_units) {
    if (unit.name == name) return unit;
  }
  throw InputError(
      "unknown unit '{}': expected one of {}; for an azimuth chi_deg or chi_rad; for a map qip_nm^-1, qip_A^-1, "
      "qoop_nm^-1 or qoop_A^-1",
      name, radial_unit_names());
}

bool is_radial_unit(std::string_view name) {
  return std::ranges::any_of(known_units,
                             [&](const Unit& unit) { return unit.name == name && is_radial(unit.quantity); });
}

double convert_position(double value, const Unit& from, const Unit& to, std::optional<double> wavelength) {
  if (from.name == to.name) return value;
  if (from.quantity == to.quantity) return value / from.scale * to.scale;
  const auto either_is = [&](Quantity quantity) { return from.quantity == quantity || to.quantity == quantity; };
  if (either_is(Quantity::radius) || !is_radial(from.quantity) || !is_radial(to.quantity)) {
    throw InputError("{} cannot be converted to {}", from.name, to.name);
  }
  if (either_is(Quantity::two_theta) && !wavelength) {
    throw InputError("converting {} to {} needs a wavelength, and the calibration has none", from.name, to.name);
  }
  const double largest_q = 2e-9 * radians_in_turn / wavelength.value_or(1);
  return position_at_q(q_at_position(value / from.scale, from.quantity, largest_q), to.quantity, largest_q) * to.scale;
}

std::string radial_unit_names() {
  std::string names;
  for (const Unit& unit : known_units) {
    if (!is_radial(unit.quantity)) continue;
    if (!names.empty()) names += ", ";
    names += unit.name;
  }
  return names;
}

}  // namespace ringstream
