#include "reduce/geometry/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ringstream {
namespace {

/// atan2 along a path, to the last bit or so. A short series gives the turn since the last call to the library.
class AngleWalker {
 public:
  double operator()(double y, double x) {
    const double along = x * x_ + y * y_;
    const double across = y * x_ - x * y_;
    if (std::abs(across) * 32 < along && !on_axis_or_diagonal(y, x)) {
      const double t = across / along;
      const double t2 = t * t;
      const double angle = angle_ + (t + t * t2 * (-1.0 / 3 + t2 * (1.0 / 5 + t2 * (-1.0 / 7 + t2 * (1.0 / 9)))));
      if (std::abs(angle) < std::numbers::pi) return angle;
    }
    x_ = x;
    y_ = y;
    angle_ = std::atan2(y, x);
    return angle_;
  }

 private:
  /// Sectors often end there, and then the last bit decides whether a pixel is inside.
  static bool on_axis_or_diagonal(double y, double x) {
    const double larger = std::max(std::abs(x), std::abs(y));
    const double smaller = std::min(std::abs(x), std::abs(y));
    return std::min(smaller, larger - smaller) < 1e-12 * larger;
  }

  double x_ = 0;
  double y_ = 0;
  double angle_ = 0;
};

/// By the half-angle formula, in the form that does not cancel.
double sine_of_theta(const LabPoint& point) {
  const double off_axis = point.x * point.x + point.y * point.y;
  const double length = std::sqrt(off_axis + point.z * point.z);
  return std::sqrt(point.z > 0 ? off_axis / (2 * length * (length + point.z)) : (length - point.z) / (2 * length));
}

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
    each([&](const LabPoint& point) { return function(largest_q * sine_of_theta(point)); });
  };
  const auto radius = [](const LabPoint& point) { return std::sqrt(point.x * point.x + point.y * point.y); };
  constexpr double turn = 2 * std::numbers::pi;
  AngleWalker angle;

  switch (quantity) {
    case Quantity::radius:
      return each(radius);
    case Quantity::two_theta:
      return each([&](const LabPoint& point) { return angle(radius(point), point.z); });
    case Quantity::chi:
      return each([&](const LabPoint& point) { return angle(point.y, point.x); });
    case Quantity::q:
      return of_q([](double q) { return q; });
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
