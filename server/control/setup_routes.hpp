#pragma once

#include "server/control/controller.hpp"

namespace ringstream::control {

/// `/api/setup` and `/api/setup/notes`. There is a joiner for each detector.
void add_setup_routes(ServiceParts& parts, Controller& controller, std::vector<std::shared_ptr<ValueJoiner>> joiners);

}  // namespace ringstream::control
