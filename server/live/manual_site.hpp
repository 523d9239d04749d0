#pragma once

#include "http/route.hpp"

namespace ringstream::live {

/// Serves at `/manual/` the site that cmake/Manual.cmake builds, and that is installed with the program.
void add_manual_routes(std::vector<HttpRoute>& routes);

}  // namespace ringstream::live
