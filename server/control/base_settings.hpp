#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <set>

#include "settings/merge_patch.hpp"
#include "settings/table.hpp"

namespace ringstream::control {

/// The settings of the file and the flags, which changes are laid over. The paths of input files are absolute, and
/// windows end in their unit.
class BaseSettings {
 public:
  explicit BaseSettings(const SettingsTable& settings);

  /// With the file read again. Throws `InputError`, also if a key that needs a restart has changed.
  [[nodiscard]] BaseSettings reloaded() const;

  [[nodiscard]] const Json& values() const { return values_; }
  [[nodiscard]] const std::optional<std::filesystem::path>& file() const { return file_; }
  /// "change", "flag", "file" or "default".
  [[nodiscard]] std::string_view source_of(const std::string& path, const Json& changes) const;
  /// What the reductions are read from.
  [[nodiscard]] SettingsTable table_with(const Json& changes) const;
  /// For people and programs: numbers as numbers, and with the main defaults. `poni_settings` lie under all else.
  [[nodiscard]] Json shown_with(const Json& changes, const Json& poni_settings = Json::object()) const;
  /// With keys spelled as in the file, and without those that need a restart and keep their value. Throws `InputError`.
  [[nodiscard]] Json checked_patch(const Json& patch) const;

 private:
  std::optional<std::filesystem::path> file_;
  std::set<std::string> flags_;
  Json values_;
};

/// Calls `visit` with the field and the text of each file that settings or a patch name. It may change the text.
void for_each_input_file(Json& settings, const std::function<void(const std::string&, std::string&)>& visit);

}  // namespace ringstream::control
