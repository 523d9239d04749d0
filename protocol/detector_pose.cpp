#include "protocol/detector_pose.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ringstream {
namespace {

/// Half a turn that was stored as float32 is off by less.
constexpr double negligible_turn = 1e-6;
/// Between rows and columns. Directions that were written with four digits stay below it.
constexpr double largest_pixel_skew = 1e-3;

LabVector cross_product(const LabVector& a, const LabVector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

LabVector direction_of(const LabVector& vector) { return moved({}, vector, 1 / length_of(vector)); }

bool stands_upright(const DetectorPose& pose) {
  const DetectorPose upright;
  return length_of(moved(pose.fast, upright.fast, -1)) < negligible_turn &&
         length_of(moved(pose.slow, upright.slow, -1)) < negligible_turn;
}

/// Newer firmware sends no orientation. A turn about the beam still shows in where the corner lies.
DetectorPose turned_to_corner(const LabVector& to_centre, std::span<const double> corner) {
  const double angle = std::atan2(corner[1], corner[0]) - std::atan2(-to_centre[1], -to_centre[0]);
  return rotated({}, {0, 0, 1}, angle);
}

}  // namespace

LabVector moved(const LabVector& start, const LabVector& step, double times) {
  return {start[0] + times * step[0], start[1] + times * step[1], start[2] + times * step[2]};
}

double dot_product(const LabVector& left, const LabVector& right) {
  return left[0] * right[0] + left[1] * right[1] + left[2] * right[2];
}

double length_of(const LabVector& vector) { return std::sqrt(dot_product(vector, vector)); }

std::optional<LabVector> nonzero_vector(std::span<const double> numbers) {
  if (numbers.size() != 3) return std::nullopt;
  const LabVector vector{numbers[0], numbers[1], numbers[2]};
  return std::isnormal(length_of(vector)) ? std::optional(vector) : std::nullopt;
}

LabVector normal_of(const DetectorPose& pose) { return direction_of(cross_product(pose.fast, pose.slow)); }

double signed_distance_of(const DetectorPose& pose) { return dot_product(normal_of(pose), pose.corner); }

DetectorPose rotated(const DetectorPose& pose, const LabVector& axis, double angle) {
  const LabVector unit = direction_of(axis);
  const auto turn = [&](const LabVector& vector) {
    const LabVector across = cross_product(unit, vector);
    return moved(moved(vector, across, std::sin(angle)), cross_product(unit, across), 1 - std::cos(angle));
  };
  return {.corner = turn(pose.corner), .fast = turn(pose.fast), .slow = turn(pose.slow)};
}

std::optional<LabVector> way_to_beam_centre(const SeriesHeader& header, const DetectorPose& pose) {
  if (!header.beam_column || !header.beam_row || !header.pixel_width || !header.pixel_height) return std::nullopt;
  return nonzero_vector(moved(moved({}, pose.fast, *header.beam_column * *header.pixel_width), pose.slow,
                              *header.beam_row * *header.pixel_height));
}

std::optional<DetectorPose> pose_in(const SeriesHeader& header) {
  if (header.pose) return header.pose;
  const auto to_centre = way_to_beam_centre(header, {});
  if (!to_centre || !(header.distance > 0)) return std::nullopt;
  return DetectorPose{.corner = moved({0, 0, *header.distance}, *to_centre, -1)};
}

void set_pose(SeriesHeader& header, DetectorPose pose) {
  pose.fast = direction_of(pose.fast);
  const double skew = dot_product(pose.fast, direction_of(pose.slow));
  if (!(std::abs(skew) < largest_pixel_skew) || !std::isfinite(length_of(pose.corner))) {
    header.geometry_error = "the header's rows and columns are not at right angles, or its position is not a number";
    return;
  }
  pose.slow = direction_of(moved(direction_of(pose.slow), pose.fast, -skew));
  header.pose.reset();
  header.tilt.reset();
  if (stands_upright(pose) && pose.corner[2] >= 0 && header.pixel_width > 0 && header.pixel_height > 0) {
    header.distance = pose.corner[2];
    header.beam_column = pose.corner[0] / *header.pixel_width;
    header.beam_row = pose.corner[1] / *header.pixel_height;
    return;
  }
  header.pose = pose;
  const double distance = signed_distance_of(pose);
  header.distance = std::abs(distance);
  const LabVector normal = moved({}, normal_of(pose), distance < 0 ? -1 : 1);
  const double tilt = std::atan2(std::hypot(normal[0], normal[1]), normal[2]);
  if (tilt >= negligible_turn) header.tilt = tilt;
}

void orient_detector(SeriesHeader& header, std::span<const double> orientation, std::span<const double> translation) {
  DetectorPose pose;
  const bool oriented =
      orientation.size() == 6 && nonzero_vector(orientation.first(3)) && nonzero_vector(orientation.last(3));
  if (oriented) {
    pose.fast = direction_of(*nonzero_vector(orientation.first(3)));
    pose.slow = direction_of(*nonzero_vector(orientation.last(3)));
  }
  // Other senders than DECTRIS state only the distance in the translation.
  const bool has_corner = nonzero_vector(translation) && (translation[0] != 0 || translation[1] != 0);
  auto to_centre = way_to_beam_centre(header, pose);
  if (!to_centre || !(header.distance > 0)) {
    const bool half_stated = !to_centre && (header.beam_column.value_or(0) != 0 || header.beam_row.value_or(0) != 0);
    if (!has_corner || translation[2] == 0 || half_stated) return;
    // Firmware disagrees on the sign of z.
    pose.corner = {translation[0], translation[1], std::abs(translation[2])};
    return set_pose(header, pose);
  }
  const auto fits_corner = [&] {
    return std::hypot(translation[0] + (*to_centre)[0], translation[1] + (*to_centre)[1]) <= *header.pixel_width;
  };
  if (has_corner && !oriented && !fits_corner()) {
    pose = turned_to_corner(*to_centre, translation);
    to_centre = way_to_beam_centre(header, pose).value_or(*to_centre);
  }
  if (has_corner && !fits_corner()) {
    header.geometry_error = fmt::format(
        "the header's detector translation of {:.4g}, {:.4g} m does not fit its beam centre, so one is out of date or "
        "the detector is tilted in a way that it does not state",
        translation[0], translation[1]);
  } else if (!stands_upright(pose)) {
    pose.corner = moved({0, 0, *header.distance}, *to_centre, -1);
    set_pose(header, pose);
  }
}

void swing_detector(SeriesHeader& header, double angle, const std::optional<LabVector>& axis) {
  if (angle == 0) return;
  const auto pose = pose_in(header);
  if (axis && pose) return set_pose(header, rotated(*pose, *axis, angle));
  if (!header.tilt && std::isfinite(angle)) header.tilt = std::abs(std::remainder(angle, 2 * std::numbers::pi));
  if (axis) return;
  // Beamlines swing their arms upwards or sideways, and the two give each pixel another angle.
  header.geometry_error = fmt::format(
      "the header has the detector on an arm at a two-theta of {:.5g} degrees, and does not say about "
      "which axis the arm turns",
      angle * 180 / std::numbers::pi);
}

}  // namespace ringstream
