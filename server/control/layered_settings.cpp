#include "server/control/layered_settings.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "offline/raw_measurement.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "products/merged_recipe.hpp"
#include "products/products.hpp"
#include "products/settings/files.hpp"
#include "products/settings/layers.hpp"
#include "products/settings/values.hpp"
#include "reduce/recipe/request.hpp"
#include "server/service.hpp"
#include "settings/assignments.hpp"
#include "settings/generators.hpp"
#include "settings/values.hpp"
#include "storage/hdf5/input_file.hpp"

namespace ringstream::control {
namespace {

void visit_files_of_table(Json& table, std::span<const SettingKey> keys, const std::string& prefix,
                          const InputFileVisitor& visit) {
  for (const SettingKey& key : keys) {
    if (!key.names_files() || !table.contains(key.name)) continue;
    Json& value = table[key.name];
    // Iterating a single value yields that value.
    for (Json& item : value) {
      const std::string text = item.is_string() ? item.get<std::string>() : json_text(item);
      if (item.is_structured() || (means_off(text) && value.size() == 1) || is_word_in_place_of_file(key, text))
        continue;
      item = visit(prefix + std::string(key.name), text);
    }
  }
}

void visit_files_with_reductions(Json& settings, const std::string& prefix, const InputFileVisitor& visit) {
  visit_files_of_table(settings, reduction_keys(), prefix, visit);
  if (!settings.contains("reductions") || !settings["reductions"].is_object()) return;
  for (const auto& [name, table] : settings["reductions"].items()) {
    visit_files_of_table(table, reduction_table_keys(), fmt::format("{}reductions.{}.", prefix, name), visit);
  }
}

std::set<std::string> input_locations(const Json& settings) {
  std::set<std::string> locations;
  visit_input_files(settings, [&](const auto&, const auto& location) { return *locations.insert(location).first; });
  return locations;
}

/// A flag's value is text, whatever it means. This gives the number, switch or range that a file would have for it.
Json as_in_a_file(const SettingKey& key, const Json& value) {
  if ((key.name == "monitor" || key.name == "background") && value.is_array() && value.size() == 1)
    return value.front();
  const bool is_text = key.is_repeatable() || (!key.is_live() && key.kind == SettingKey::Kind::value);
  if (!value.is_string() || is_text) return value;
  std::vector<std::string> words{value.get<std::string>()};
  const std::optional<std::string> unit = key.name == "range" ? take_window_unit(words) : std::nullopt;
  std::string text = words.empty() ? "" : words.front();
  const bool is_range = key.name.ends_with("range");
  const std::size_t colon = text.find(':');
  if (is_range && colon != std::string::npos) text = '[' + text.replace(colon, 1, ",") + ']';
  Json parsed = Json::parse(text.size() < 100 ? text : "", nullptr, false);
  if (unit && parsed.is_array()) parsed.push_back(*unit);
  return parsed.is_number() || parsed.is_boolean() || (is_range && parsed.is_array()) ? parsed : value;
}

[[noreturn]] void refuse_fixed_key(const std::string& key) {
  const bool of_saving = key == "sample" || key == "save_name" || key == "save_append";
  throw SettingError(key, fmt::format("{} cannot change while the service runs; {}", key,
                                      of_saving ? "use PATCH /api/save" : "restart it with the new value"));
}

/// Which detectors there are, and their sources, stay as they were at the start. `next` is a patch of `given`, or
/// `whole`. Of a patch, the keys that restate them are removed.
void keep_detectors_fixed(const Json& given, Json& next, bool whole) {
  const Json before = given.value("detectors", Json::object());
  const Json after = (whole ? next : patched(given, next)).value("detectors", Json::object());
  for (const Json* tables : {&before, &after}) {
    for (const auto& [name, table] : tables->items()) {
      if (!before.contains(name) || !after.contains(name)) refuse_fixed_key("detectors." + name);
    }
  }
  for (const auto& [name, table] : before.items()) {
    for (const SettingKey& key : service_keys()) {
      const std::string path = fmt::format("detectors.{}.{}", name, key.name);
      if (key.is_live()) continue;
      if (table.value(std::string(key.name), Json()) != after[name].value(std::string(key.name), Json()))
        refuse_fixed_key(path);
      if (!whole) erase_path(next, path);
    }
  }
}

/// A file would take "false" or "none" for the name of a file beside it.
void switch_off_plainly(Json& table) {
  for (const auto& [name, value] : table.items()) {
    if (value.is_object()) switch_off_plainly(value);
    const auto is_of_files = [&](const SettingKey& key) { return key.name == name && key.names_files(); };
    const bool names_files =
        std::ranges::any_of(reduction_keys(), is_of_files) || std::ranges::any_of(reduction_table_keys(), is_of_files);
    const bool is_one_word = !value.is_object() && value.size() == 1 && value.front().is_string();
    if (names_files && is_one_word && means_off(value.front().get<std::string>())) value = false;
  }
}

}  // namespace

Json visit_input_files(Json settings, const InputFileVisitor& visit) {
  visit_files_with_reductions(settings, "", visit);
  if (!settings.contains("detectors") || !settings["detectors"].is_object()) return settings;
  for (const auto& [name, table] : settings["detectors"].items()) {
    visit_files_with_reductions(table, fmt::format("detectors.{}.", name), visit);
  }
  return settings;
}

StagedRequests StagedRequests::of(const DetectorRequests& requests) {
  StagedRequests staged{.merged = requests.merged};
  for (const auto& request : requests.own) staged.own.push_back({.request = request});
  return staged;
}

LayeredSettings::LayeredSettings(const SettingsTable& settings)
    : file_(settings.file()), assigned_(settings.assigned_paths()) {
  // As a patch of nothing, so that nulls go.
  given_ = patched(Json::object(), with_tables_read(settings));
  given_ = visit_input_files(with_window_units(given_, given_),
                             [](const auto&, const std::string& location) { return absolute_location(location); });
  for (const std::string& key : settings.names()) {
    if (!file_ || settings.from_flag(key)) flags_.insert(key);
    // A command that runs a service may have keys of its own.
    if (std::ranges::count(service_keys(), key, &SettingKey::name) == 0) given_.erase(key);
  }
}

void LayeredSettings::reload_file() {
  if (!file_) return;
  Json next = LayeredSettings(SettingsTable::load(file_, {}, service_keys())).given_;
  for (const std::string& path : assigned_) {
    if (const Json* value = find_path(given_, path)) assign_at_path(next, path, *value);
  }
  for (const SettingKey& key : service_keys()) {
    const std::string name(key.name);
    if (flags_.contains(name) && given_.contains(name)) next[name] = given_[name];
    if (!key.is_live() && given_.value(name, Json()) != next.value(name, Json())) refuse_fixed_key(name);
  }
  keep_detectors_fixed(given_, next, true);
  given_ = std::move(next);
}

void LayeredSettings::add(Json& patch, bool hold, const InputFolders& folders) {
  patch = with_tables_read(SettingsTable::from_json(patch, service_keys()));
  // A key that needs a restart may come with the value that it has, as when settings are read, edited and sent back.
  const Json at_start = shown_with();
  for (const SettingKey& key : service_keys()) {
    const std::string name(key.name);
    if (key.is_live() || !patch.contains(name)) continue;
    if (as_in_a_file(key, patch[name]) != at_start.value(name, Json())) refuse_fixed_key(name);
    patch.erase(name);
  }
  keep_detectors_fixed(given_, patch, false);
  patch = visit_input_files(patch, [&](const auto&, const auto& location) { return folders.absolute(location); });
  const SettingsTable outcome = table_with(compose_patches(given_, hold ? newest_changes() : changes, patch));
  patch = with_window_units(patch, outcome.json(), from_calibration().value("unit", std::string(default_radial_unit)));
  if (hold) {
    held_patch = compose_patches(patched(given_, changes), held_patch, patch);
  } else {
    changes = compose_patches(given_, changes, patch);
  }
}

Json LayeredSettings::newest_changes() const {
  return held_patch.empty() ? changes : compose_patches(given_, changes, held_patch);
}

DetectorRequests LayeredSettings::load_requests(const Json& patch, const InputFolders& folders) const {
  // Whoever started the service chose these, so they may lie anywhere.
  const std::set<std::string> chosen = input_locations(given_);
  visit_input_files(patch, [&](const std::string& field, const std::string& location) {
    if (!chosen.contains(location)) folders.check(field, location);
    return location;
  });
  const auto check_poni_file = [&](const SettingsTable& settings, std::string_view key, const std::string& location) {
    const std::string field = is_switched_on(settings, "poni") ? "poni" : "goniometer";
    if (chosen.contains(*settings.text(field)) || chosen.contains(location)) return;
    try {
      folders.check(std::string(key), location);
    } catch (const InputError& error) {
      throw SettingError(settings.field(field), fmt::format("{}: the calibration brings its {}", field, error.what()));
    }
  };
  const auto rule_for_links = [&](const std::string& location) {
    return chosen.contains(location) ? FileRule() : std::bind_front(&InputFolders::contain, &folders);
  };
  return read_detector_requests(table_with(patch), [&](const SettingsTable& settings) {
    return ReductionInputs{.check_poni_file = std::bind_front(check_poni_file, settings),
                           .operators = operators,
                           .reduce_raw = files::reduce_raw_measurement,
                           .rule_for_links = rule_for_links};
  });
}

std::set<std::string> LayeredSettings::file_names() const {
  std::set<std::string> names;
  for (const Json& layer : {given_, changes, newest_changes()}) {
    for (const std::string& location : input_locations(layer)) {
      names.insert(std::filesystem::path(hdf5::Location(location).file).filename());
    }
  }
  return names;
}

Json LayeredSettings::from_calibration() const {
  if (current.own.empty() || current.merged) return Json::object();
  return Json::parse(current.own.front().request->poni_settings_json);
}

std::string_view LayeredSettings::origin_of(const std::string& path) const {
  if (find_path(given_, path) == nullptr) return "default";
  if (std::ranges::count(assigned_, path) > 0) return "flag";
  return flags_.contains(path.substr(0, path.find('.'))) ? "flag" : "file";
}

SettingsTable LayeredSettings::table_with(const Json& patch) const {
  Json settings = patched(given_, patch);
  const SettingsTable plain = SettingsTable::from_json(settings, service_keys());
  // Flags describe the built-in reductions, and so win over those reductions' tables. So do changes at the top level.
  const auto let_top_win = [&](const std::string& detector) {
    const SettingsTable own = detector.empty() ? plain : table_of_detector(plain, detector);
    Json& tables = detector.empty() ? settings : settings["detectors"][detector];
    const std::string prefix = detector.empty() ? "" : fmt::format("detectors.{}.", detector);
    for (const std::string& name : built_in_reductions(settings_of_detector(plain, detector))) {
      for (const std::string& key : own.table("reductions").table(name).names()) {
        const bool at_top = plain.has(key) && (detector.empty() || !own.has(key));
        const bool overridden = at_top && (patch.contains(key) || (file_ && flags_.contains(key)));
        const bool changed = find_path(patch, fmt::format("{}reductions.{}.{}", prefix, name, key)) != nullptr;
        if (overridden && !changed && reaches_built_in(key, name)) tables["reductions"][name].erase(key);
      }
    }
  };
  let_top_win("");
  std::ranges::for_each(detector_names(plain), let_top_win);
  return SettingsTable::from_json(settings, service_keys());
}

Json LayeredSettings::in_force() const {
  Json all = table_with(changes).json();
  for (const SettingKey& key : service_keys()) {
    if (all.contains(key.name)) all[key.name] = as_in_a_file(key, all[key.name]);
  }
  switch_off_plainly(all);
  return all;
}

Json LayeredSettings::shown_with(const Json& patch, const Json& below) const {
  Json all = Json::object();
  const Json settings = patched(below, patched(given_, patch));
  for (const SettingKey& key : service_keys()) {
    if (settings.contains(key.name)) {
      all[key.name] = as_in_a_file(key, settings[key.name]);
    } else if (key.always_shown && !settings.contains(key.displaced_by)) {
      all[key.name] = preset_json(key);
    }
  }
  return without_plain_window_units(all, all);
}

void LayeredSettings::refuse_if_held(const std::string& path) const {
  if (find_path(held_patch, path) == nullptr) return;
  throw InputError("a change of {} is held for the next series; discard it in the settings first",
                   path.substr(path.rfind('.') + 1));
}

void LayeredSettings::warn_of_overrides() const {
  const Json at_start = shown_with();
  const Json shown_changes = without_plain_window_units(changes, at_start);
  for (const std::string& path : leaf_paths(shown_changes)) {
    const Json* const given = find_path(at_start, path);
    const Json* const changed = find_path(shown_changes, path);
    if (origin_of(path) == "default" || given == nullptr || changed == nullptr || *given == *changed) continue;
    log::warning("{0} is {1} by a change, not {2} as the {3} says; 'ringstream ctl reset {0}' takes the change back",
                 path, json_text(*changed), json_text(*given), origin_of(path));
  }
}

Json LayeredSettings::describe() const {
  const Json settings = shown();
  Json state{{"revision", revision},
             {"settings", settings},
             {"changes", without_plain_window_units(changes, settings)},
             {"held", held ? without_plain_window_units(held_patch, patched(settings, held_patch)) : Json()},
             {"reductions", Json::object()},
             {"file", file_ ? Json(std::filesystem::absolute(*file_).string()) : Json()}};
  for (const std::string& path : leaf_paths(settings)) {
    state["sources"][path] = find_path(changes, path) != nullptr ? "change" : origin_of(path);
  }
  const auto add_reductions = [&](const ReductionRequest& request) {
    for (const Reduction& reduction : request.reductions) {
      if (reduction.is_operator() || reduction.is_share) continue;
      state["reductions"][reduction.output_name()] = Json::parse(reduction.settings_json);
    }
  };
  for (const StagedRequest& own : current.own) add_reductions(*own.request);
  if (current.merged) add_reductions(current.merged->request());
  for (const SettingKey& key : service_keys()) {
    if (!key.is_live()) state["fixed"].push_back(key.name);
  }
  return state;
}

}  // namespace ringstream::control
