#pragma once

#include <span>

#include "settings/table.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

/// How `serve`, `relay` and `record` meet the stream.
std::span<const SettingKey> source_keys();

/// For `SourceOptions::may_be_shared`, which `serve` and `record` heed.
SettingKey share_source_key();

/// Throws `InputError`.
SourceOptions read_source(const SettingsTable& settings);

}  // namespace ringstream
