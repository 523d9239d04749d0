#pragma once

#include <string>

#include "relay/forwarder.hpp"

namespace ringstream {

/// In Prometheus's text format.
std::string render_relay_metrics(const RelayState& state, const RelaySettings& settings,
                                 std::chrono::system_clock::time_point began);

}  // namespace ringstream
