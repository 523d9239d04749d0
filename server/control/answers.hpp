#pragma once

#include "server/control/controller.hpp"
#include "server/live/served_results.hpp"

namespace ringstream::control {

using ChooseServedResults = std::function<std::shared_ptr<const live::ServedResults>(const HttpRequest&)>;

/// What the page needs to show a fit or a lattice at once, although the next frame may be long in coming:
///
///     /api/live/reductions            those in force, each lattice with its lines
///     /api/live/fit?name&run&frame    that fit or lattice of a frame's pattern, in the form of the feed
void add_answer_routes(const Controller& controller, const ChooseServedResults& choose, std::vector<HttpRoute>& routes);

}  // namespace ringstream::control
