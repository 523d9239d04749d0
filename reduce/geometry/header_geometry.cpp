#include <cmath>

#include "core/errors.hpp"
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

}  // namespace

Geometry geometry_from_header(const SeriesHeader& header, Shape frame) {
  const double distance = length_in_header(header.distance, "detector distance");
  const double row = stated_in_header(header.beam_row, "beam centre");
  const double column = stated_in_header(header.beam_column, "beam centre");
  if (row == 0 && column == 0) {
    throw InputError(
        "no calibration: the header's beam centre is 0, 0, as it is until set; pass a PONI file with --poni");
  }
  const double height = length_in_header(header.pixel_height, "pixel size");
  const double width = length_in_header(header.pixel_width, "pixel size");

  Geometry geometry{.detector = detector_in_header(header, frame, height),
                    .distance = distance,
                    .poni1 = row * height,
                    .poni2 = column * width};
  geometry.detector.pixel_height = height;
  geometry.detector.pixel_width = width;
  if (header.wavelength && std::isfinite(*header.wavelength) && *header.wavelength > 0) {
    geometry.wavelength = header.wavelength;
  }
  return geometry;
}

}  // namespace ringstream
