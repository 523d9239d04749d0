#pragma once

// A result file's maps over motors, as the page wants them.

#include "server/view/file_rows.hpp"

namespace ringstream::view {

struct ShownMap {
  /// As it was published: one row of stamps, and images without rows.
  Patterns patterns;
  /// The series that it holds.
  LineRange lines;
};

/// The last map of the output that holds any of those series.
std::optional<ShownMap> last_map(const ResultEntry& entry, const SavedOutput& output, LineRange lines);

/// As `Results::frame_at`, for the map that holds those series. With `by_row`, the frame is one of `joint_run`.
std::optional<live::PixelFrame> frame_in_saved_map(FollowedFile& file, std::size_t entry, const live::MapPixel& pixel,
                                                   LineRange lines, bool by_row);

}  // namespace ringstream::view
