#pragma once

#include <optional>
#include <span>

#include "protocol/series_header.hpp"

// Moves the detector that a header describes. Angles are in radians.
namespace ringstream {

/// `start` + `times` * `step`
LabVector moved(const LabVector& start, const LabVector& step, double times);
double dot_product(const LabVector& left, const LabVector& right);
double length_of(const LabVector& vector);
/// Nothing unless these are three finite numbers that are not all zero.
std::optional<LabVector> nonzero_vector(std::span<const double> numbers);

/// Points away from the sample, unless the image is mirrored.
LabVector normal_of(const DetectorPose& pose);
/// The shortest distance from the sample to the detector's plane; negative if the image is mirrored.
double signed_distance_of(const DetectorPose& pose);
/// About an axis through the sample, by the right-hand rule.
DetectorPose rotated(const DetectorPose& pose, const LabVector& axis, double angle);

/// From the first pixel's outer corner to the beam centre, for pixels that run as in `pose`. Nothing while it is unset.
std::optional<LabVector> way_to_beam_centre(const SeriesHeader& header, const DetectorPose& pose);
/// Its `pose`, or else the one that its beam centre and distance describe.
std::optional<DetectorPose> pose_in(const SeriesHeader& header);
/// Sets the distance and the tilt too. An upright detector is stated by its beam centre alone.
void set_pose(SeriesHeader& header, DetectorPose pose);

/// Applies DECTRIS's `detector_orientation`, which is the fast and then the slow direction, and `detector_translation`,
/// which is the first pixel's corner. Either may be empty.
void orient_detector(SeriesHeader& header, std::span<const double> orientation, std::span<const double> translation);
/// Applies a two-theta arm. Without its axis the header is left with a `geometry_error`.
void swing_detector(SeriesHeader& header, double angle, const std::optional<LabVector>& axis);

}  // namespace ringstream
