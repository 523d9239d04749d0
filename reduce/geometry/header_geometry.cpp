#include <cmath>

#include "core/errors.hpp"
#include "protocol/detector_pose.hpp"
#include "reduce/geometry/detector_models.hpp"
#include "reduce/geometry/geometry.hpp"

namespace ringstream {
namespace {

double stated_in_header(const std::optional<double>& value, std::string_view what) {
  if (!value || !std::isfinite(*value)) {
    throw InputError("no calibration: the header gives no {}; pass a PONI file with --poni", what);
  }
  return *value;
}

double length_in_header(const std::optional<double>& value, std::string_view what) {
  const double length = stated_in_header(value, what);
  if (length <= 0)
    throw InputError("no calibration: the header's {} is {}; pass a PONI file with --poni", what, length);
  return length;
}

/// The shape decides between the models of a family, since a large detector can read out as a smaller one.
Detector detector_in_header(const SeriesHeader& header, Shape frame, double pixel) {
  const std::string description = fold_name(header.detector + header.sensor_material);
  const auto says = [&](std::string_view word) { return description.find(word) != std::string::npos; };
  const DetectorModel* found = nullptr;
  for (const DetectorModel& model : detector_models()) {
    const bool family =
        (model.name.starts_with("Eiger") && says("eiger")) || (model.name.starts_with("Pilatus") && says("pilatus"));
    if (!family || model.shape != frame || std::abs(pixel / model.pixel - 1) >= 0.01) continue;
    // A CdTe detector that has no model of its own still has the gaps of the silicon one.
    const bool has_seams = model.modules->seam_columns > 0;
    if (has_seams ? says("cdte") : found == nullptr) found = &model;
  }
  return found != nullptr ? find_detector(found->name) : Detector{.shape = frame};
}

void place_upright(const SeriesHeader& header, Geometry& geometry) {
  const double row = stated_in_header(header.beam_row, "beam centre");
  const double column = stated_in_header(header.beam_column, "beam centre");
  if (row == 0 && column == 0) {
    throw InputError(
        "no calibration: the header's beam centre is 0, 0, as it is until set; pass a PONI file with --poni");
  }
  geometry.poni1 = row * length_in_header(header.pixel_height, "pixel size");
  geometry.poni2 = column * length_in_header(header.pixel_width, "pixel size");
}

/// No rotation gives a mirrored image. pyFAI counts its rows or its columns from the other end instead.
void undo_mirror(DetectorPose& pose, Shape frame, Detector& detector) {
  const bool rows = pose.fast[0] < 0;
  LabVector& reversed = rows ? pose.slow : pose.fast;
  const double extent = rows ? static_cast<double>(frame.rows) * detector.pixel_height
                             : static_cast<double>(frame.columns) * detector.pixel_width;
  pose.corner = moved(pose.corner, reversed, extent);
  reversed = moved({}, reversed, -1);
  detector.orientation = rows ? 2 : 4;
}

/// pyFAI's x and y are the columns and rows of an upright detector, and so the opposites of NeXus's.
void place_as_posed(DetectorPose pose, Shape frame, Geometry& geometry) {
  if (signed_distance_of(pose) < 0) undo_mirror(pose, frame, geometry.detector);
  geometry.poni1 = -dot_product(pose.corner, pose.slow);
  geometry.poni2 = -dot_product(pose.corner, pose.fast);
  const double cos_rot2 = std::hypot(pose.slow[0], pose.slow[1]);
  geometry.rot2 = std::atan2(pose.slow[2], cos_rot2);
  // Straight above or below the sample, the first and the third rotation are one.
  if (cos_rot2 < 1e-7) {
    geometry.rot1 = std::atan2(-pose.fast[1] * pose.slow[2], -pose.fast[0]);
  } else {
    geometry.rot1 = std::atan2(-pose.fast[2], normal_of(pose)[2]);
    geometry.rot3 = std::atan2(-pose.slow[0], -pose.slow[1]);
  }
}

}  // namespace

Geometry geometry_from_header(const SeriesHeader& header, Shape frame) {
  if (!header.geometry_error.empty()) {
    throw InputError("no calibration: {}; pass a PONI file with --poni", header.geometry_error);
  }
  Geometry geometry{.distance = length_in_header(header.distance, "detector distance")};
  if (!header.pose) place_upright(header, geometry);
  const double height = length_in_header(header.pixel_height, "pixel size");
  const double width = length_in_header(header.pixel_width, "pixel size");
  geometry.detector = detector_in_header(header, frame, height);
  geometry.detector.pixel_height = height;
  geometry.detector.pixel_width = width;
  if (header.pose) place_as_posed(*header.pose, frame, geometry);
  if (header.wavelength && std::isfinite(*header.wavelength) && *header.wavelength > 0) {
    geometry.wavelength = header.wavelength;
  }
  return geometry;
}

}  // namespace ringstream
