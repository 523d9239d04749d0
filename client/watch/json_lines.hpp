#pragma once

#include <string>

#include "client/subscriber.hpp"

namespace ringstream::watch {

/// A JSON line for a restart, for each loss, and then for the message: one for each of its first `frames` frames if
/// it holds patterns. NaN becomes null.
std::string json_lines(const Received& received, std::size_t frames);

}  // namespace ringstream::watch
