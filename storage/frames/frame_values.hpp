#pragma once

#include <functional>
#include <memory>
#include <string>

#include "storage/frames/frame_file.hpp"
#include "storage/frames/layout.hpp"

namespace ringstream::frames {

/// What the lookups below need to know of a file.
struct ValueContext {
  hdf5::Id file;
  const Layout& layout;
  const std::string& detector;
  const std::shared_ptr<hdf5::SourceTracer>& tracer;
};

/// See `FrameFile::values`.
FrameValues find_values(const ValueContext& context, const std::string& where);

/// Times that the file states for each frame, or else those that follow from the header.
std::function<FrameTiming(std::uint64_t)> find_timing(const ValueContext& context, const SeriesHeader& header);

}  // namespace ringstream::frames
