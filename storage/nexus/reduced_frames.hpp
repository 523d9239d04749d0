#pragma once

#include <cstdint>
#include <string>

namespace ringstream::nexus {

/// How many frames the series that have ended in a saved file had reduced; 0 if it is no such file.
std::uint64_t reduced_frames_in(const std::string& path);

}  // namespace ringstream::nexus
