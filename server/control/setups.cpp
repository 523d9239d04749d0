#include "server/control/setups.hpp"

#include "core/log.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "products/settings/windows.hpp"
#include "reduce/recipe/request.hpp"
#include "server/service.hpp"

namespace ringstream::control {
namespace {

Json poni_settings_of(const Setups& setups) {
  const auto& request = setups.current.staged.request;
  return request ? Json::parse(request->poni_settings_json) : Json::object();
}

}  // namespace

std::shared_ptr<const ReductionRequest> load_request(const BaseSettings& base, const Json& changes,
                                                     const InputFolders& folders) {
  // Whoever started the service chose these, so they may lie anywhere.
  std::set<std::string> chosen;
  Json named = base.values();
  for_each_input_file(named, [&](const std::string&, const std::string& location) { chosen.insert(location); });
  named = changes;
  for_each_input_file(named, [&](const std::string& field, const std::string& location) {
    if (!chosen.contains(location)) folders.check(field, location);
  });
  const SettingsTable settings = base.table_with(changes);
  const auto check_poni_file = [&](std::string_view key, const std::string& location) {
    if (chosen.contains(*settings.text("poni")) || chosen.contains(location)) return;
    try {
      folders.check(std::string(key), location);
    } catch (const InputError& error) {
      throw SettingError("poni", fmt::format("poni: the calibration brings its {}", error.what()));
    }
  };
  return read_reduction_request(settings, {.check_poni_file = check_poni_file});
}

Json with_units_in_force(Json patch, const Setups& setups, const Json& earlier_changes) {
  const Json changes = compose_patches(setups.base.values(), earlier_changes, patch);
  const std::string unstated = poni_settings_of(setups).value("unit", std::string(default_radial_unit));
  return with_window_units(std::move(patch), setups.base.table_with(changes).json(), unstated);
}

Json shown_settings(const Setups& setups) {
  return setups.base.shown_with(setups.current.changes, poni_settings_of(setups));
}

void warn_of_overrides(const Setups& setups) {
  const Json shown = setups.base.shown_with(Json::object());
  const Json changes = without_plain_window_units(setups.current.changes, shown);
  for (const std::string& path : leaf_paths(changes)) {
    const Json* const given = find_path(shown, path);
    const Json* const changed = find_path(changes, path);
    const std::string_view source = setups.base.source_of(path, Json::object());
    if (source == "default" || given == nullptr || changed == nullptr || *given == *changed) continue;
    log::warning("{0} is {1} by a change, not {2} as the {3} says; 'ringstream ctl reset {0}' takes the change back",
                 path, json_text(*changed), json_text(*given), source);
  }
}

Json describe(const Setups& setups) {
  const Json settings = shown_settings(setups);
  const Json changes = without_plain_window_units(setups.current.changes, settings);
  const Json held = without_plain_window_units(setups.held_patch, patched(settings, setups.held_patch));
  Json state{{"revision", setups.revision},         {"settings", settings},         {"changes", changes},
             {"held", setups.held ? held : Json()}, {"reductions", Json::object()}, {"file", nullptr}};
  if (const auto& file = setups.base.file()) state["file"] = std::filesystem::absolute(*file).string();
  for (const std::string& path : leaf_paths(settings)) state["sources"][path] = setups.base.source_of(path, changes);
  for (const Reduction& reduction : setups.current.staged.request->reductions) {
    state["reductions"][reduction.name] = Json::parse(reduction.settings_json);
  }
  for (const SettingKey& key : service_keys()) {
    if (!key.is_live()) state["fixed"].push_back(key.name);
  }
  return state;
}

}  // namespace ringstream::control
