#pragma once

#include <memory>
#include <optional>

#include "core/image.hpp"
#include "protocol/chunk.hpp"

namespace ringstream::parse {

/// Throws `Fault` unless a header's table of pixels has the frames' shape and the bytes that it needs.
void check_pixel_table(const FrameFormat& format, Bytes chunk, std::optional<Shape> frame);

/// The detector's mask: a pixel with any bit set is left out. Throws `Fault`.
std::shared_ptr<const Mask> read_pixel_mask(const FrameFormat& format, Bytes chunk, std::optional<Shape> frame);

}  // namespace ringstream::parse
