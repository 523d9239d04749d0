#pragma once

#include <string>
#include <vector>

#include "protocol/series_header.hpp"
#include "storage/frames/layout.hpp"

namespace ringstream::frames {

/// The NXdetector that the frames belong to, or empty.
std::string find_detector(hdf5::Id file, const Layout& layout);

/// Everything but the pixel type. What cannot be used is left out, with a warning.
SeriesHeader read_header(const FileContext& context, std::vector<std::string>& warnings);

/// The layout's channels with their masks.
std::vector<ChannelHeader> read_channels(const FileContext& context, std::vector<std::string>& warnings);

}  // namespace ringstream::frames
