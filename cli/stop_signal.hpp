#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>

namespace ringstream::cli {

/// From the first call on, SIGINT and SIGTERM request a stop through this token. A second one ends the process.
std::stop_token stop_on_signal();

/// Once this is called, a second signal requests a stop through this token, and only a third ends the process.
std::stop_token stop_on_second_signal();

/// From the first call on, SIGHUP no longer ends the process.
void catch_hangups();

/// Calls `handle` for each SIGHUP that was caught, on the thread that it returns. It must not throw.
std::jthread handle_hangups(std::function<void()> handle);

/// Returns whether a stop was requested before the time was up.
bool wait_for_stop(const std::stop_token& stop, std::chrono::duration<double> timeout);

}  // namespace ringstream::cli
