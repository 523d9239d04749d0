#pragma once

#include <vector>

#include "storage/frames/frame_file.hpp"
#include "storage/hdf5/source_tracer.hpp"

namespace ringstream::frames {

/// The type in which elements of this type go to an engine, if their values allow.
DataType pixel_type_for(DataType stored);

/// The quickest way to a frame of these pieces, in a type that holds them all. Pixels that no piece covers are flagged.
/// Throws `MissingFrame`.
StoredFrame store_of(std::vector<hdf5::Piece> pieces, Shape shape);

}  // namespace ringstream::frames
