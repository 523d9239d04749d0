#pragma once

#include <string>

#include "core/image.hpp"

namespace ringstream {

/// Reads a mask, flat, dark or label image from "FILE" or "FILE::DATASET". The format is recognised from the
/// contents. Throws `InputError`.
Image<double> read_image(const std::string& location);

}  // namespace ringstream
