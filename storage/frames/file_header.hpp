#pragma once

#include <string>

#include "protocol/series_header.hpp"
#include "storage/frames/metadata_fields.hpp"

namespace ringstream::frames {

/// The NXdetector that the frames belong to, or empty.
std::string find_detector(hdf5::Id file, const Layout& layout);

/// Everything but the channels and the geometry, by the names that DECTRIS, NXmx, Lima and Bliss use.
SeriesHeader read_header(const MetadataFields& fields);

/// By its description.
bool is_by_dectris(const SeriesHeader& header);

}  // namespace ringstream::frames
