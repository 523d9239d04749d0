#pragma once

#include <optional>
#include <string>

namespace ringstream {

/// The token for changes: from `file`, else from the variable RINGSTREAM_TOKEN, else empty. Throws `InputError`.
std::string read_token(const std::optional<std::string>& file);

}  // namespace ringstream
