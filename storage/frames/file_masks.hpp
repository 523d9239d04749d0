#pragma once

#include <string>
#include <vector>

#include "protocol/series_header.hpp"
#include "storage/frames/metadata_fields.hpp"
#include "storage/frames/pixel_field.hpp"

namespace ringstream::frames {

/// One of a detector's masks.
struct MaskField {
  PixelField field;
  /// Those that leave a pixel out.
  std::uint64_t bits = 0;

  /// Throws `MissingData`.
  void add_to(Mask& mask, std::uint64_t frame, std::size_t channel) const;
};

/// Gives the header its channels, each with all the masks that hold for every frame, and a doubt if one that is needed
/// cannot be used. Returns each channel's masks that change from frame to frame.
std::vector<std::vector<MaskField>> read_masks(const MetadataFields& fields, SeriesHeader& header);

}  // namespace ringstream::frames
