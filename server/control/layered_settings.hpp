#pragma once

#include <nlohmann/json.hpp>

#include <set>

#include "pipeline/pipeline.hpp"
#include "products/settings/detectors.hpp"
#include "server/control/folders.hpp"
#include "settings/merge_patch.hpp"
#include "settings/table.hpp"

namespace ringstream::control {

/// Takes a setting's path and the location of a file that it names. Returns the location to put in its place.
using InputFileVisitor = std::function<std::string(const std::string& field, const std::string& location)>;
/// Also in the tables of reductions and detectors.
Json visit_input_files(Json settings, const InputFileVisitor& visit);

/// Requests that are ready to take over.
struct StagedRequests {
  /// By detector.
  std::vector<StagedRequest> own;
  /// Null for a lone detector.
  std::shared_ptr<const MergedRecipe> merged;
  /// When the files that they name had been read.
  std::filesystem::file_time_type read_at = std::filesystem::file_time_type::clock::now();

  /// Not yet compiled.
  static StagedRequests of(const DetectorRequests& requests);
};

/// A service's settings, from the bottom up: what the calibration brings, the file, the flags, the changes in force,
/// and those that are held for the next series. The paths of input files are absolute, and windows end in their unit,
/// so no later change, reload or restart gives them another meaning. What reads settings throws `InputError`.
class LayeredSettings {
 public:
  explicit LayeredSettings(const SettingsTable& settings);

  /// Reads the file again. It is an error if a key that needs a restart has changed.
  void reload_file();
  /// Checks the patch, puts it in the layers' spelling, and lays it over the changes in force or those that are held.
  void add(Json& patch, bool hold, const InputFolders& folders);
  /// The changes once the held ones apply, which a restart would go on with.
  [[nodiscard]] Json newest_changes() const;
  /// Checks the files that `patch` names, and loads the reductions that it makes of the file and the flags.
  [[nodiscard]] DetectorRequests load_requests(const Json& patch, const InputFolders& folders) const;
  /// The names of the input files that any layer names.
  [[nodiscard]] std::set<std::string> file_names() const;

  /// All layers as one, which a file could hold with the same meaning.
  [[nodiscard]] Json in_force() const;
  /// For people and programs: numbers as numbers, and with the main defaults.
  [[nodiscard]] Json shown() const { return shown_with(changes, from_calibration()); }
  /// The same, with where each comes from and what is held.
  [[nodiscard]] Json describe() const;
  /// For a change that would be undone when the next series begins, if one at `path` is held.
  void refuse_if_held(const std::string& path) const;
  /// Logs each setting of the file or the flags that a change overrides.
  void warn_of_overrides() const;

  /// A merge patch of the file and the flags, and a patch of the result.
  Json changes = Json::object();
  Json held_patch = Json::object();
  /// Every request has these products beside those of the settings.
  std::vector<std::shared_ptr<OperatorQueue>> operators;
  /// What was made of them.
  StagedRequests current;
  std::optional<StagedRequests> held;
  std::uint64_t revision = 1;

 private:
  [[nodiscard]] Json from_calibration() const;
  [[nodiscard]] SettingsTable table_with(const Json& patch) const;
  [[nodiscard]] Json shown_with(const Json& patch = Json::object(), const Json& below = Json::object()) const;
  /// "flag", "file" or "default".
  [[nodiscard]] std::string_view origin_of(const std::string& path) const;

  std::optional<std::filesystem::path> file_;
  std::set<std::string> flags_;
  /// The paths that `--set` gave.
  std::vector<std::string> assigned_;
  /// What the file and the flags say.
  Json given_;
};

}  // namespace ringstream::control
