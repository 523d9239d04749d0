#pragma once

#include <optional>
#include <string_view>

namespace ringstream {

/// A bare number, or one such as "0.4A" turned into the `declared` unit, which is spelled as `SettingKey::unit`.
std::optional<double> number_in_unit(std::string_view text, std::string_view declared);

}  // namespace ringstream
