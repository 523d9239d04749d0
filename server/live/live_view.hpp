#pragma once

#include "server/service.hpp"

namespace ringstream {

/// Serves the page at `/` and its feed at `/api/live`.
void add_live_view(ServiceParts& parts);

}  // namespace ringstream
