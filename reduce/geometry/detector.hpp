#pragma once

#include <optional>
#include <string_view>

#include "reduce/geometry/geometry.hpp"

namespace ringstream {

/// What a calibration says about its detector, beside the name.
struct DetectorOptions {
  std::optional<double> pixel_height;
  std::optional<double> pixel_width;
  std::optional<Shape> unbinned_shape;
  std::optional<Shape> module;
  std::optional<Shape> binning;
};

/// As in pyFAI, a pixel size that is a multiple of the model's means binning. Throws `InputError`.
Detector configure_detector(std::string_view name, const DetectorOptions& options);

}  // namespace ringstream
