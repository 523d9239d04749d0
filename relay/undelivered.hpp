#pragma once

#include <span>
#include <string>
#include <vector>

#include "transport/message.hpp"

namespace ringstream {

/// A line for each series, in order: "series 7: frames 3 to 9, frame 12, the end".
std::vector<std::string> describe_messages(std::span<const SharedMessage> messages);

}  // namespace ringstream
