#pragma once

#include <string>

namespace ringstream::cli {

/// What `--version` prints: a line each for the program, CUDA and HDF5.
std::string version_text();

}  // namespace ringstream::cli
