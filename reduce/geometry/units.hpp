#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ringstream {

/// What an axis measures. Coordinates are computed once for each, in the unit whose scale is 1.
enum class Quantity : std::uint8_t {
  radius,
  two_theta,
  q,
  d,
  d_star_squared,
  log10_q_m,
  log_q_nm,
  log1p_q_nm,
  log1p_q_angstrom,
  arcsinh_q_nm,
  arcsinh_q_angstrom,
  chi,
  q_in_plane,
  q_out_of_plane,
};

struct Unit {
  std::string_view name;
  Quantity quantity = Quantity::q;
  double scale = 1;
};

/// By pyFAI's name. Throws `InputError`.
const Unit& find_unit(std::string_view name);

/// Whether pyFAI has a radial unit of that name.
bool is_radial_unit(std::string_view name);

/// Whether it depends on the scattering angle alone.
constexpr bool is_radial(Quantity quantity) { return quantity < Quantity::chi; }

constexpr bool needs_wavelength(Quantity quantity) {
  return quantity != Quantity::radius && quantity != Quantity::two_theta && quantity != Quantity::chi;
}

constexpr bool can_be_negative(Quantity quantity) {
  return !is_radial(quantity) || quantity == Quantity::log10_q_m || quantity == Quantity::log_q_nm;
}

/// The same place in another radial unit; not finite if that has no such place. The wavelength is in metres. Throws
/// `InputError` if it is needed and absent, and between r and any other quantity, since on a tilted detector r does
/// not follow from the scattering angle.
double convert_position(double value, const Unit& from, const Unit& to, std::optional<double> wavelength);

/// For messages.
std::string radial_unit_names();

}  // namespace ringstream
