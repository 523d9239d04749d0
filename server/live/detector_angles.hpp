#pragma once

// What the page needs to know of where the pixels lie.

#include <nlohmann/json_fwd.hpp>

#include "server/live/picture.hpp"

namespace ringstream::live {

/// Where the frame's outer corner lies, and a step of one column and one row, in metres from the sample. It is marked
/// `nominal` if the pixels lie in that plane but not on that grid. Null if there is no geometry, or no one plane.
nlohmann::json detector_plane_json(const Recipe& recipe);
/// The same for an even grid.
nlohmann::json detector_plane_json(const Geometry& geometry, Shape frame, bool rows_reversed);

/// The picture's `wavelength` and its `plane`, each null if it has none. Where no plane tells all, it adds `points` to
/// `arrays`: x, y and z at even steps from one edge of the window to the other. It then gives the `beam` too, as a
/// column and a row, if that meets the window.
nlohmann::json describe_placement(const Picture& picture, const PixelWindow& window, std::vector<Array>& arrays);

/// Its x, y and z as the reductions have them; null if there is no geometry.
nlohmann::json centre_of_pixel(const Picture& picture, std::size_t row, std::size_t column);

}  // namespace ringstream::live
