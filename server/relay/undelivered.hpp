#pragma once

#include <span>
#include <string>
#include <vector>

#include "transport/message.hpp"

namespace ringstream {

/// A line for each series, in order: "series 7: frames 3 to 9, frame 12, the end".
std::vector<std::string> describe_messages(std::span<const SharedMessage> messages);

/// Saves them as a new recording in the folder, and returns its path. Throws `InputError` and `IoError`.
std::string rescue_messages(std::span<const SharedMessage> messages, const std::string& folder);

}  // namespace ringstream
