#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "settings/setting.hpp"

namespace ringstream {

/// What was probably meant by a key that is not among `keys`: one of them, or a path such as "reductions.NAME.fit".
std::optional<std::string> suggested_key(std::string_view unknown, std::span<const SettingKey> keys);

}  // namespace ringstream
