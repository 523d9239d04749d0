#include "reduce/geometry/units.hpp"

#include <array>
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
