#include "server/control/base_settings.hpp"

#include <algorithm>

#include "products/settings/files.hpp"
#include "products/settings/keys.hpp"
#include "products/settings/layers.hpp"
#include "products/settings/windows.hpp"
#include "server/service.hpp"
#include "settings/schema.hpp"

namespace ringstream::control {
namespace {

using Scope = SettingKey::Scope;
using InputFileVisitor = std::function<void(const std::string&, std::string&)>;

void visit_files_of_table(Json& table, std::span<const SettingKey> keys, const std::string& prefix,
                          const InputFileVisitor& visit) {
  for (const SettingKey& key : keys) {
    if (!key.names_files() || !table.contains(key.name)) continue;
    Json& value = table[key.name];
    // Iterating a single value yields that value.
    for (Json& item : value) {
      std::string text = item.is_string() ? item.get<std::string>() : json_text(item);
      const bool switched_off = text.empty() || text == "false" || text == "none" || text == "None";
      if (item.is_structured() || (switched_off && value.size() == 1)) continue;
      visit(prefix + std::string(key.name), text);
      item = text;
    }
  }
}

/// Only reading a table respells its keys, and makes its paths relative to the file.
Json with_tables_read(const SettingsTable& settings) {
  Json values = settings.json();
  const SettingsTable tables = settings.table("reductions");
  for (const std::string& name : tables.names()) {
    for (const SettingKey& key : reduction_keys()) {
      if (key.scope != Scope::top_only || !tables.table(name).has(key.name)) continue;
      const SettingsTable table = tables.table(name);
      table.fail(key.name,
                 table.where(key.name) + " holds for all reductions; move it to the top level, above the first table");
    }
    values["reductions"][name] = tables.table(name, reduction_table_keys()).json();
  }
  return values;
}

/// A flag's value is text, whatever it means.
Json as_typed(const SettingKey& key, const Json& value) {
  if (key.name == "monitor" && value.is_array() && value.size() == 1) return value.front();
  const bool is_text = key.is_repeatable() || (!key.is_live() && key.kind == SettingKey::Kind::value);
  if (!value.is_string() || is_text) return value;
  std::vector<std::string> words{value.get<std::string>()};
  const std::optional<std::string> unit = key.name == "range" ? take_window_unit(words) : std::nullopt;
  std::string text = words.empty() ? "" : words.front();
  const std::size_t colon = text.find(':');
  if (key.name.ends_with("range") && colon != std::string::npos) text = '[' + text.replace(colon, 1, ",") + ']';
  Json parsed = Json::parse(text.size() < 100 ? text : "", nullptr, false);
  if (unit && parsed.is_array()) parsed.push_back(*unit);
  const bool fits = parsed.is_number() || parsed.is_boolean() || (parsed.is_array() && key.name.ends_with("range"));
  return fits ? parsed : value;
}

bool reaches_built_in(const std::string& key, const std::string& name) {
  const Scope scope = key_named(service_keys(), key).scope;
  return scope == Scope::inherited || (scope == Scope::radial && (name == "radial" || name == "summed")) ||
         (key == "cake" && name == "cake") || (key == "sum_frames" && name == "summed");
}

[[noreturn]] void refuse_fixed_key(const std::string& key) {
  const bool of_saving = key == "sample" || key == "save_name" || key == "save_append";
  throw SettingError(key, fmt::format("{} cannot change while the service runs; {}", key,
                                      of_saving ? "use PATCH /api/save" : "restart it with the new value"));
}

}  // namespace

void for_each_input_file(Json& settings, const InputFileVisitor& visit) {
  visit_files_of_table(settings, reduction_keys(), "", visit);
  if (!settings.contains("reductions") || !settings["reductions"].is_object()) return;
  for (const auto& [name, table] : settings["reductions"].items()) {
    visit_files_of_table(table, reduction_table_keys(), fmt::format("reductions.{}.", name), visit);
  }
}

BaseSettings::BaseSettings(const SettingsTable& settings) : file_(settings.file()) {
  values_ = patched(Json::object(), with_tables_read(settings));
  values_ = with_window_units(values_, values_);
  for_each_input_file(values_, [](const std::string&, std::string& path) { path = absolute_location(path); });
  for (const std::string& key : settings.names()) {
    if (!file_ || settings.from_flag(key)) flags_.insert(key);
  }
  // A command that runs a service may have keys of its own.
  for (const std::string& key : settings.names()) {
    if (std::ranges::find(service_keys(), key, &SettingKey::name) == service_keys().end()) values_.erase(key);
  }
}

BaseSettings BaseSettings::reloaded() const {
  if (!file_) return *this;
  BaseSettings next(SettingsTable::load(file_, {}, service_keys()));
  next.flags_ = flags_;
  for (const std::string& key : flags_) {
    if (values_.contains(key)) next.values_[key] = values_[key];
  }
  for (const SettingKey& key : service_keys()) {
    const std::string name(key.name);
    if (!key.is_live() && values_.value(name, Json()) != next.values_.value(name, Json())) {
      refuse_fixed_key(name);
    }
  }
  return next;
}

std::string_view BaseSettings::source_of(const std::string& path, const Json& changes) const {
  if (find_path(changes, path) != nullptr) return "change";
  if (find_path(values_, path) == nullptr) return "default";
  return flags_.contains(path.substr(0, path.find('.'))) ? "flag" : "file";
}

SettingsTable BaseSettings::table_with(const Json& changes) const {
  Json settings = patched(values_, changes);
  const SettingsTable plain = SettingsTable::from_json(settings, service_keys());
  // Flags describe the built-in reductions, and so win over those reductions' tables. So do changes at the top level.
  for (const std::string& name : built_in_reductions(plain)) {
    for (const std::string& key : plain.table("reductions").table(name).names()) {
      const bool overridden = plain.has(key) && (changes.contains(key) || (file_ && flags_.contains(key)));
      const bool changed = find_path(changes, fmt::format("reductions.{}.{}", name, key)) != nullptr;
      if (overridden && !changed && reaches_built_in(key, name)) settings["reductions"][name].erase(key);
    }
  }
  return SettingsTable::from_json(settings, service_keys());
}

Json BaseSettings::shown_with(const Json& changes, const Json& poni_settings) const {
  Json shown = Json::object();
  const Json settings = patched(poni_settings, patched(values_, changes));
  for (const SettingKey& key : service_keys()) {
    // A filter has a default split of its own, and edges give the number of bins.
    const bool displaced =
        (key.name == "split" && settings.contains("filter")) || (key.name == "bins" && settings.contains("edges"));
    if (settings.contains(key.name)) {
      shown[key.name] = as_typed(key, settings[key.name]);
    } else if (key.always_shown && !displaced) {
      shown[key.name] = preset_json(key);
    }
  }
  return without_plain_window_units(shown, shown);
}

Json BaseSettings::checked_patch(const Json& patch) const {
  Json checked = with_tables_read(SettingsTable::from_json(patch, service_keys()));
  const Json shown = shown_with(Json::object());
  for (const SettingKey& key : service_keys()) {
    const std::string name(key.name);
    if (key.is_live() || !checked.contains(name)) continue;
    if (as_typed(key, checked[name]) != shown.value(name, Json())) refuse_fixed_key(name);
    checked.erase(name);
  }
  return checked;
}

}  // namespace ringstream::control
