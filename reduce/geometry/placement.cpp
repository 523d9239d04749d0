#include "reduce/geometry/placement.hpp"

#include <cmath>

namespace ringstream {

Placement::Placement(const Geometry& geometry, Shape frame, bool flip_rows)
    : geometry_(geometry), frame_(frame), flip_rows_(flip_rows) {
  if (geometry.parallax) parallax_.emplace(geometry);
  const double c1 = std::cos(geometry.rot1);
  const double c2 = std::cos(geometry.rot2);
  const double c3 = std::cos(geometry.rot3);
  const double s1 = std::sin(geometry.rot1);
  const double s2 = std::sin(geometry.rot2);
  const double s3 = std::sin(geometry.rot3);
  along_u_ = {.x = c2 * s3, .y = c2 * c3, .z = s2};
  along_v_ = {.x = c1 * c3 + s1 * s2 * s3, .y = c3 * s1 * s2 - c1 * s3, .z = -c2 * s1};
  poni_ = {.x = geometry.distance * (c3 * s1 - c1 * s2 * s3),
           .y = -geometry.distance * (c1 * c3 * s2 + s1 * s3),
           .z = geometry.distance * c1 * c2};
}

double Placement::detector_row(double row) const {
  const bool mirrored = geometry_.detector.orientation == 1 || geometry_.detector.orientation == 2;
  return mirrored != flip_rows_ ? static_cast<double>(frame_.rows) - row : row;
}

double Placement::detector_column(double column) const {
  const bool mirrored = geometry_.detector.orientation == 1 || geometry_.detector.orientation == 4;
  return mirrored ? static_cast<double>(frame_.columns) - column : column;
}

LabPoint Placement::rotated(double u, double v) const {
  return {.x = u * along_u_.x + v * along_v_.x + poni_.x,
          .y = u * along_u_.y + v * along_v_.y + poni_.y,
          .z = u * along_u_.z + v * along_v_.z + poni_.z};
}

template <typename Real>
LabPoint Placement::with_parallax(Real u, Real v) const {
  const Real radius = std::sqrt(u * u + v * v);
  if (radius == 0) return rotated(u, v);
  const double shift = parallax_->shift(radius);
  return rotated(static_cast<Real>(u + shift * (u / radius)), static_cast<Real>(v + shift * (v / radius)));
}

void Placement::place(double row, double column, Rounding rounding, std::span<LabPoint> points) const {
  const double width = geometry_.detector.pixel_width;
  const double first = detector_column(column);
  const double step = detector_column(1) - detector_column(0);
  if (rounding == Rounding::float64) {
    const double u = geometry_.detector.pixel_height * detector_row(row) - geometry_.poni1;
    for (double at = first; LabPoint & point : points) {
      const double v = width * at - geometry_.poni2;
      point = parallax_ ? with_parallax(u, v) : rotated(u, v);
      at += step;
    }
    return;
  }
  const float down = static_cast<float>(geometry_.detector.pixel_height) * static_cast<float>(detector_row(row));
  for (double at = first; LabPoint & point : points) {
    const float across = static_cast<float>(width) * static_cast<float>(at);
    point = parallax_ ? with_parallax(down - static_cast<float>(geometry_.poni1),
                                      across - static_cast<float>(geometry_.poni2))
                      : rotated(down - geometry_.poni1, across - geometry_.poni2);
    at += step;
  }
}

void Placement::solid_angles(std::size_t row, std::span<float> values) const {
  const auto from_poni = [](double index, double pixel, double poni) -> double {
    return static_cast<float>(pixel) * static_cast<float>(index) - static_cast<float>(poni);
  };
  const double distance = geometry_.distance;
  const double u =
      from_poni(detector_row(static_cast<double>(row) + 0.5), geometry_.detector.pixel_height, geometry_.poni1);
  for (std::size_t column = 0; column < values.size(); ++column) {
    const double v =
        from_poni(detector_column(static_cast<double>(column) + 0.5), geometry_.detector.pixel_width, geometry_.poni2);
    const double cosine = distance / std::sqrt(distance * distance + u * u + v * v);
    values[column] = static_cast<float>(cosine * cosine * cosine);
  }
}

}  // namespace ringstream
