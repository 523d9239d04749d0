#pragma once

#include <vector>

#include "http/route.hpp"
#include "server/control/controller.hpp"

namespace ringstream {

/// `/api/config` and `/api/uploads`. `access` is as `HttpAccess::mode` gives it.
void add_control_routes(Controller& controller, std::string_view access, std::vector<HttpRoute>& routes);

/// `/api/openapi.json`, and `/api`, which lists the routes. So it is called last.
void add_description_routes(std::vector<HttpRoute>& routes);

}  // namespace ringstream
