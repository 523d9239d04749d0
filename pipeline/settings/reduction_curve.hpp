#pragma once

#include <string_view>

#include "reduce/recipe/request.hpp"

namespace ringstream {

/// Reads columns of position, intensity and perhaps sigma, as .xy, .xye, .qye, .fxye, .dat, .chi and .csv hold them.
/// `text` is as `normalised_text` gives it; `origin` names the file in errors. Throws `InputError`.
Curve parse_curve(std::string_view text, std::string_view origin);

}  // namespace ringstream
