#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringstream {

/// A measured pattern, in order of rising position.
struct Curve {
  std::vector<double> position;
  std::vector<double> intensity;
  /// Empty if the file has none.
  std::vector<double> sigma;
  /// Empty if the file does not say.
  std::string unit;
};

/// Reads columns of position, intensity and perhaps sigma, as .xy, .xye, .qye, .fxye, .dat, .chi and .csv hold them.
/// `text` is as `normalised_text` gives it; `origin` names the file in errors. Throws `InputError`.
Curve parse_curve(std::string_view text, std::string_view origin);

}  // namespace ringstream
