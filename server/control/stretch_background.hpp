#pragma once

#include "server/control/controller.hpp"
#include "server/live/served_results.hpp"

namespace ringstream::control {

/// Answers `POST /api/live/background`, whose body has the `name` of a pattern, a `run`, and the `first` and `last` of
/// its frames. Their mean, in every reduction and of every detector, is stored among the uploads and takes the place of
/// the background that this pattern has. Throws `InputError`.
HttpResponse take_stretch_as_background(Controller& controller,
                                        std::span<const std::shared_ptr<const live::ServedResults>> sources,
                                        const HttpRequest& request);

}  // namespace ringstream::control
