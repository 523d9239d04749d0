#pragma once

#include <string>

#include "settings/setting.hpp"

namespace ringstream {

/// The Markdown page with a new table between each `<!-- settings: WORD... -->` and its `<!-- end -->`. A word is
/// one setting of reductions, or else a group. Throws `InputError` for an unknown word or a missing end.
std::string with_settings_tables(std::string page, std::span<const SettingGroup> groups);

}  // namespace ringstream
