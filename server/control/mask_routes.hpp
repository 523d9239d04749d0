#pragma once

#include "server/detectors/detector_group.hpp"

namespace ringstream::control {

/// What the page needs to draw a mask, under /api/live/mask. The draft stays in the page until it is applied.
void add_mask_routes(ServiceParts& parts, Controller& controller, const DetectorGroup& detectors);

}  // namespace ringstream::control
