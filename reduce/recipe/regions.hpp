#pragma once

#include <functional>
#include <string>

#include "reduce/recipe/request.hpp"

namespace ringstream {

/// Each pixel centre's coordinate in a unit.
using PixelCentres = std::function<Image<double>(const std::string& unit)>;

/// A bin for each of `request.names()`, with a weight of 1 for each of its pixels. Throws `InputError` if a rectangle
/// leaves the frame.
SparseMatrix region_matrix(const RegionsRequest& request, Shape frame, bool flip_labels, const PixelCentres& centres);

}  // namespace ringstream
