#pragma once

#include <span>
#include <string_view>

#include "settings/table.hpp"

namespace ringstream {

using KeyScope = SettingKey::Scope;

KeyScope scope_of_key(std::string_view name);

/// What would give the key an effect, to follow "remove it"; may be empty.
std::string_view advice_for_unused_key(std::string_view name);

/// The keys of a `[reductions.NAME]` table.
std::span<const SettingKey> reduction_table_keys();

/// All keys of reductions, and the kinds.
std::span<const SettingGroup> reduction_groups();

/// The keys of one region.
std::span<const SettingKey> region_keys();

}  // namespace ringstream
