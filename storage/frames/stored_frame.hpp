#pragma once

#include <vector>

#include "storage/frames/frame_file.hpp"
#include "storage/hdf5/source_tracer.hpp"

namespace ringstream::frames {

/// The quickest way to a frame of these pieces. Pixels that no piece covers are flagged. Throws `MissingFrame`.
StoredFrame store_of(std::vector<hdf5::Piece> pieces, Shape shape, DataType pixel_type);

}  // namespace ringstream::frames
