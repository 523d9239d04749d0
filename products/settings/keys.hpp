#pragma once

#include <string_view>

#include "products/products.hpp"
#include "settings/table.hpp"

namespace ringstream {

using KeyScope = SettingKey::Scope;

/// Of a key that a reduction or the top level may have. Throws `Error` for any other.
const SettingKey& declared_key(std::string_view name);
/// `top_only` for a key that is no reduction's.
KeyScope scope_of_key(std::string_view name);

/// What would give the key an effect, to follow "remove it"; may be empty.
std::string_view advice_for_unused_key(std::string_view name);

}  // namespace ringstream
