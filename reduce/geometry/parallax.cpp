#include "reduce/geometry/parallax.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "core/errors.hpp"
#include "reduce/geometry/attenuation.hpp"

namespace ringstream {
namespace {

/// Constant beyond the ends.
double interpolate_table(double x, std::span<const double> xs, std::span<const double> ys) {
  const auto above = static_cast<std::size_t>(std::upper_bound(xs.begin(), xs.end(), x) - xs.begin());
  if (above == 0) return ys.front();
  if (above == xs.size()) return ys.back();
  return ys[above - 1] + (ys[above] - ys[above - 1]) / (xs[above] - xs[above - 1]) * (x - xs[above - 1]);
}

/// How far along the sensor the photons that it stops have gone, on average.
double mean_sideways_path(double incidence, double attenuation, std::optional<double> thickness) {
  const double unbounded = std::sin(incidence) / attenuation;
  if (!thickness) return unbounded;
  const double depth = attenuation * *thickness / std::cos(incidence);
  return unbounded * (1 - depth / std::expm1(depth));
}

}  // namespace

Parallax::Parallax(const Geometry& geometry) {
  const std::optional<Sensor>& sensor = geometry.detector.sensor;
  if (!sensor || !geometry.wavelength) throw InputError("parallax needs the sensor and the wavelength");
  const double attenuation = attenuation_per_metre(sensor->material, *geometry.wavelength);

  constexpr int steps = 1023;
  std::vector<double> entered;
  std::vector<double> absorbed;
  for (int step = 0; step < steps; ++step) {
    const double incidence = step * (std::numbers::pi / 2 / steps);
    sines_.push_back(std::sin(incidence));
    entered.push_back(geometry.distance * std::tan(incidence));
    absorbed.push_back(entered.back() + mean_sideways_path(incidence, attenuation, sensor->thickness));
  }
  for (const double radius : entered) shifts_.push_back(interpolate_table(radius, absorbed, entered) - radius);
}

double Parallax::shift(double tangent) const {
  return interpolate_table(tangent / std::sqrt(1 + tangent * tangent), sines_, shifts_);
}

}  // namespace ringstream
