#pragma once

#include <nlohmann/json_fwd.hpp>

#include "settings/setting.hpp"

namespace ringstream {

/// The default as JSON, with numbers as numbers; null if there is none.
nlohmann::json preset_json(const SettingKey& key);

/// The `properties` of a JSON Schema for these settings. Those with a label also have `x-form`, from which the page
/// makes its row.
nlohmann::json schema_properties(std::span<const SettingKey> keys);

}  // namespace ringstream
