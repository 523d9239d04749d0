#pragma once

#include <string_view>

namespace ringstream {

/// The linear attenuation coefficient of a sensor. Throws `InputError` for an unknown material or energy.
double attenuation_per_metre(std::string_view material, double wavelength);

}  // namespace ringstream
