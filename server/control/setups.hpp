#pragma once

#include "pipeline/pipeline.hpp"
#include "server/control/base_settings.hpp"
#include "server/control/input_folders.hpp"

namespace ringstream::control {

/// Settings, and what was made of them.
struct Setup {
  /// A patch of the base settings.
  Json changes = Json::object();
  StagedRequest staged;
};

/// What is in force, and what waits for the next series.
struct Setups {
  BaseSettings base;
  Setup current;
  /// A patch of the current settings; empty if nothing is held.
  Json held_patch = Json::object();
  std::optional<Setup> held;
  std::uint64_t revision = 1;

  /// What a restart would go on with.
  [[nodiscard]] const Json& newest_changes() const { return held ? held->changes : current.changes; }
};

/// Checks the files that the changes name, and loads everything. Throws `InputError`.
std::shared_ptr<const ReductionRequest> load_request(const BaseSettings& base, const Json& changes,
                                                     const InputFolders& folders);

/// `patch` with each window ending in the unit that holds once it follows `earlier_changes`. So no later change, reload
/// or restart gives its numbers another meaning.
Json with_units_in_force(Json patch, const Setups& setups, const Json& earlier_changes);

/// The current settings, as `BaseSettings::shown_with` gives them.
Json shown_settings(const Setups& setups);

/// Logs each setting of the file or the flags that a change overrides.
void warn_of_overrides(const Setups& setups);

Json describe(const Setups& setups);

}  // namespace ringstream::control
