#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/image.hpp"
#include "protocol/series_header.hpp"

namespace ringstream {

/// Modules of one size, with gaps between them.
struct ModuleGrid {
  Shape module;
  Shape gap;
};

/// Lengths are in metres.
struct Detector {
  /// pyFAI's class name; "Detector" if only the pixel size is known.
  std::string name = "Detector";
  std::optional<Shape> shape;
  double pixel_height = 0;
  double pixel_width = 0;
  /// pyFAI's, 1 to 4.
  int orientation = 3;
  std::optional<ModuleGrid> modules;
};

/// A calibration in pyFAI's terms, in metres and radians.
struct Geometry {
  Detector detector;
  double distance = 0;
  double poni1 = 0;
  double poni2 = 0;
  double rot1 = 0;
  double rot2 = 0;
  double rot3 = 0;
  std::optional<double> wavelength;
};

/// By pyFAI's name or alias, in any case. Throws `InputError`.
Detector find_detector(std::string_view name);

/// Throws `InputError`, with both shapes and the likely cause, unless such frames fit the detector.
void check_frame_shape(const Detector& detector, Shape frame);

/// The gaps of the model; all clear if it has none.
Mask gap_mask(const Detector& detector, Shape frame);

/// `origin` names the file in errors. Throws `InputError`.
Geometry parse_poni(std::string_view text, std::string_view origin);
std::string format_poni(const Geometry& geometry);

/// Throws `InputError`, asking for --poni, if the header's geometry is absent or zero.
Geometry geometry_from_header(const SeriesHeader& header, Shape frame);

}  // namespace ringstream
