#pragma once

namespace ringstream::cli {

/// The whole of the `ringstream` command, which the Python package also offers. Returns the exit status.
int run_program(int count, const char* const* arguments);

}  // namespace ringstream::cli
