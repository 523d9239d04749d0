#pragma once

#include "http/route.hpp"
#include "server/live/results.hpp"

namespace ringstream::live {

using ChooseResults = std::function<std::shared_ptr<const Results>(const HttpRequest&)>;

/// What the page goes back with, each answering in the form of the feed, or with 404:
///
///     /api/live/frame?name&run&frame                  that frame's row
///     /api/live/nearest?name&run&frame&first&last     the nearest frame in that stretch whose row is kept
///     /api/live/pixel?map&run&centre&low&high         the frame of a map's pixel; one or two numbers each
void add_past_routes(std::vector<HttpRoute>& routes, const ChooseResults& choose);

}  // namespace ringstream::live
