#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "settings/table.hpp"

namespace ringstream {

/// Where a key may stand, and which reductions take it from the top level.
enum class KeyScope : std::uint8_t {
  top_only,   ///< It concerns the whole request.
  inherited,  ///< A reduction takes it unless it has its own.
  radial,     ///< At the top level it shapes `radial` and `summed` alone.
  declaring,  ///< At the top level it adds a reduction, and only that one takes it.
  table_only,
};

KeyScope scope_of_key(std::string_view name);

/// What would give the key an effect, to follow "remove it"; may be empty.
std::string_view advice_for_unused_key(std::string_view name);

/// The keys of a `[reductions.NAME]` table.
std::span<const SettingKey> reduction_table_keys();

/// The keys of one region.
std::span<const SettingKey> region_keys();

}  // namespace ringstream
