#pragma once

#include <span>

#include "settings/table.hpp"
#include "storage/nexus/records.hpp"

namespace ringstream {

/// `instrument_name`, `source_name`, `source_type` and `sample`.
std::span<const SettingKey> site_keys();

nexus::Site read_site(const SettingsTable& settings);

}  // namespace ringstream
