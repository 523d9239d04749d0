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
  /// Dead columns in the middle of each module, where two CdTe crystals meet.
  std::size_t seam_columns = 0;
};

struct Sensor {
  /// pyFAI's name, such as "Si" or "CdTe".
  std::string material;
  /// In metres. Without it the sensor stops every photon.
  std::optional<double> thickness;
};

/// Lengths are in metres.
struct Detector {
  /// pyFAI's class name; "Detector" if only the pixel size is known.
  std::string name = "Detector";
  /// `shape` and the pixel size are those of a frame, after binning.
  std::optional<Shape> shape;
  double pixel_height = 0;
  double pixel_width = 0;
  /// pyFAI's, 1 to 4.
  int orientation = 3;
  /// In unbinned pixels.
  std::optional<ModuleGrid> modules;
  Shape binning{.rows = 1, .columns = 1};
  /// Only the inscribed disc is sensitive.
  bool round = false;
  std::optional<Sensor> sensor;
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
  /// Corrects for the depth at which the sensor absorbs. Needs the sensor and the wavelength.
  bool parallax = false;
};

/// By pyFAI's name or alias, in any case. Throws `InputError`.
Detector find_detector(std::string_view name);

/// Throws `InputError`, with both shapes and the likely cause, unless such frames fit the detector.
void check_frame_shape(const Detector& detector, Shape frame);

/// The gaps of the model; all clear if it has none.
Mask gap_mask(const Detector& detector, Shape frame);

/// Reads the bytes of a PONI file or of its JSON form. `origin` names the file in errors. Throws `InputError`.
Geometry parse_poni(std::string_view text, std::string_view origin);
std::string format_poni(const Geometry& geometry);

/// Throws `InputError`, asking for --poni, if the header's geometry is absent or zero.
Geometry geometry_from_header(const SeriesHeader& header, Shape frame);

}  // namespace ringstream
