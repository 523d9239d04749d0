#pragma once

#include <functional>
#include <memory>
#include <string>

#include "storage/frames/frame_file.hpp"
#include "storage/frames/layout.hpp"

namespace ringstream::frames {

/// See `FrameFile::values`.
FrameValues find_values(const FileContext& context, const std::string& where, std::vector<std::string>& warnings);

/// Times that the file states for each frame, or else those that follow from the header.
std::function<FrameTiming(std::uint64_t)> find_timing(const FileContext& context, const SeriesHeader& header);

}  // namespace ringstream::frames
