#pragma once

#include <vector>

#include "reduce/geometry/geometry.hpp"

namespace ringstream {

/// An inclined ray is absorbed beyond the place where it entered the sensor. This undoes that, with pyFAI's table.
class Parallax {
 public:
  /// Throws `InputError` if the sensor or the wavelength is missing or unknown.
  explicit Parallax(const Geometry& geometry);

  /// What to add to a distance from the PONI, given the tangent of the angle of incidence. Never positive.
  [[nodiscard]] double shift(double tangent) const;

 private:
  /// Of the angle of incidence.
  std::vector<double> sines_;
  std::vector<double> shifts_;
};

}  // namespace ringstream
