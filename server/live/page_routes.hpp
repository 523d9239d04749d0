#pragma once

#include "http/route.hpp"

namespace ringstream::live {

/// Serves the page at `/`, and the files that are built in with it under `/page/`.
void add_page_routes(std::vector<HttpRoute>& routes);

}  // namespace ringstream::live
