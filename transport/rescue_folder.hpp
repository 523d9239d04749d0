#pragma once

// Where raw messages are kept that a file writer should have had.

#include <optional>
#include <string>
#include <vector>

#include "settings/table.hpp"

namespace ringstream {

/// Those that are tried in turn where none is given: the user's state folder, then one in /var/tmp.
std::vector<std::string> default_rescue_folders();

/// Makes it if need be. False if it cannot be written to.
bool prepare_rescue_folder(const std::string& folder);

/// That of the key `rescue`, or else the first default one that can be written to. Throws `InputError`.
std::optional<std::string> read_rescue_folder(const SettingsTable& settings);

/// For a recording that does not exist yet: "FOLDER/KIND-TIME-PID.rsr". One process's names sort by age.
std::string new_rescue_path(const std::string& folder, std::string_view kind);

}  // namespace ringstream
