#pragma once

#include <chrono>
#include <stop_token>

namespace ringstream::cli {

/// From the first call on, SIGINT and SIGTERM request a stop through this token. A second one ends the process.
std::stop_token stop_on_signal();

/// Returns whether a stop was requested before the time was up.
bool wait_for_stop(const std::stop_token& stop, std::chrono::duration<double> timeout);

}  // namespace ringstream::cli
