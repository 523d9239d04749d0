#pragma once

#include <string_view>

namespace ringstream {

std::string_view version();

}  // namespace ringstream
