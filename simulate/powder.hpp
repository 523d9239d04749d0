#pragma once

#include <vector>

namespace ringstream {

/// Of CeO2 at room temperature, in nm.
inline constexpr double ceria_lattice = 0.5411651;

/// The scattering of a CeO2 powder: Gaussian rings over a falling background, in arbitrary units. It is sampled in
/// the middle of `points` equal steps from 0 to `q_max`. `lattice` is in nm; `q_max` and `ring_sigma` are in 1/nm.
std::vector<double> ceria_profile(double lattice, double ring_sigma, double q_max, std::size_t points);

}  // namespace ringstream
