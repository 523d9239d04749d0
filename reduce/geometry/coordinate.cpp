#include "reduce/geometry/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reduce/geometry/row_math.hpp"

namespace ringstream {
namespace {

/// pyFAI's eight sample orientations mirror the image and swap its axes.
LabPoint as_the_sample_sees(const LabPoint& point, int orientation) {
  const bool swapped = orientation >= 5;
  const double x = swapped ? point.y : point.x;
  const double y = swapped ? point.x : point.y;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 5 || orientation == 6;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 5 || orientation == 8;
  return {.x = mirror_x ? -x : x, .y = mirror_y ? -y : y, .z = point.z};
}

/// The components of q in the plane of the sample's surface, and along its normal.
class SurfaceFrame {
 public:
  SurfaceFrame(const GrazingIncidence& grazing, double wavenumber)
      : orientation_(grazing.sample_orientation),
        wavenumber_(wavenumber),
        cos_incidence_(std::cos(grazing.incident_angle * std::numbers::pi / 180)),
        sin_incidence_(std::sin(grazing.incident_angle * std::numbers::pi / 180)),
        cos_tilt_(std::cos(grazing.tilt_angle * std::numbers::pi / 180)),
        sin_tilt_(std::sin(grazing.tilt_angle * std::numbers::pi / 180)) {}

  [[nodiscard]] double in_plane(const LabPoint& point) const {
    const LabPoint q = scattering_vector(point);
    return std::copysign(std::sqrt(q.x * q.x + q.z * q.z), q.x);
  }

  [[nodiscard]] double out_of_plane(const LabPoint& point) const { return scattering_vector(point).y; }

 private:
  [[nodiscard]] LabPoint scattering_vector(const LabPoint& point) const {
    const LabPoint ray = as_the_sample_sees(point, orientation_);
    const double scale = wavenumber_ / std::sqrt(ray.x * ray.x + ray.y * ray.y + ray.z * ray.z);
    const LabPoint q{.x = scale * ray.x, .y = scale * ray.y, .z = scale * ray.z - wavenumber_};
    const double up = cos_incidence_ * q.y - sin_incidence_ * q.z;
    return {.x = cos_tilt_ * q.x + sin_tilt_ * up,
            .y = cos_tilt_ * up - sin_tilt_ * q.x,
            .z = cos_incidence_ * q.z + sin_incidence_ * q.y};
  }

  int orientation_;
  double wavenumber_;
  double cos_incidence_;
  double sin_incidence_;
  double cos_tilt_;
  double sin_tilt_;
};

}  // namespace

void Coordinate::evaluate(std::span<const LabPoint> points, std::span<double> values) const {
  const auto each = [&](auto function) { std::transform(points.begin(), points.end(), values.begin(), function); };
  const double largest_q = 4e-9 * std::numbers::pi / wavelength;
  const auto of_q = [&](auto function) {
    row_math::sines_of_theta(points, largest_q, values);
    std::transform(values.begin(), values.end(), values.begin(), function);
  };
  constexpr double turn = 2 * std::numbers::pi;

  switch (quantity) {
    case Quantity::radius:
      return each([](const LabPoint& point) { return std::sqrt(point.x * point.x + point.y * point.y); });
    case Quantity::two_theta:
      return row_math::two_thetas(points, values);
    case Quantity::chi:
      return row_math::azimuths_of(points, values);
    case Quantity::q:
      return row_math::sines_of_theta(points, largest_q, values);
    case Quantity::d:
      return of_q([](double q) { return 1e-9 * turn / q; });
    case Quantity::d_star_squared:
      return of_q([](double q) { return q * q / (turn * turn); });
    case Quantity::log10_q_m:
      return of_q([](double q) { return std::log10(1e9 * q); });
    case Quantity::log_q_nm:
      return of_q([](double q) { return std::log(q); });
    case Quantity::log1p_q_nm:
      return of_q([](double q) { return std::log1p(q); });
    case Quantity::log1p_q_angstrom:
      return of_q([](double q) { return std::log1p(q / 10); });
    case Quantity::arcsinh_q_nm:
      return of_q([](double q) { return std::asinh(q); });
    case Quantity::arcsinh_q_angstrom:
      return of_q([](double q) { return std::asinh(q / 10); });
    case Quantity::q_in_plane:
      return each([frame = SurfaceFrame(grazing, largest_q / 2)](const LabPoint& at) { return frame.in_plane(at); });
    case Quantity::q_out_of_plane:
      return each(
          [frame = SurfaceFrame(grazing, largest_q / 2)](const LabPoint& at) { return frame.out_of_plane(at); });
  }
}

}  // namespace ringstream
