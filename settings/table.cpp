#include "settings/table.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "core/errors.hpp"
#include "core/text_file.hpp"
#include "settings/assignments.hpp"
#include "settings/merge_patch.hpp"
#include "settings/suggestion.hpp"
#include "settings/values.hpp"

namespace ringstream {
namespace {

nlohmann::json toml_to_json(const toml::node& node) {
  return node.visit([](const auto& value) -> nlohmann::json {
    using Node = decltype(value);
    if constexpr (toml::is_table<Node>) {
      auto object = nlohmann::json::object();
      for (const auto& [key, child] : value) object[std::string(key.str())] = toml_to_json(child);
      return object;
    } else if constexpr (toml::is_array<Node>) {
      auto list = nlohmann::json::array();
      for (const auto& child : value) list.push_back(toml_to_json(child));
      return list;
    } else if constexpr (toml::is_date<Node> || toml::is_time<Node> || toml::is_date_time<Node>) {
      std::ostringstream text;
      text << value;
      return text.str();
    } else if constexpr (toml::is_string<Node>) {
      // A name or a path must not change unseen.
      if (value.get().find("\uFFFD") == std::string::npos) return value.get();
      throw toml::parse_error("this text is not UTF-8; save the file as UTF-8", value.source());
    } else {
      return value.get();
    }
  });
}

/// Throws `InputError`, naming the file and line.
nlohmann::json read_toml_file(const std::filesystem::path& file) {
  if (file.extension() == ".zip") {
    throw InputError("{} is an archive; unpack it, and name the setup.toml that it holds", file.string());
  }
  const std::string text = read_text_file(file.string());
  try {
    return toml_to_json(toml::parse(text));
  } catch (const toml::parse_error& error) {
    throw InputError("{}, line {}: not valid TOML: {}", file.string(), error.source().begin.line, error.description());
  }
}

nlohmann::json toml_value_or_null(std::string_view text) {
  try {
    const toml::table line = toml::parse(fmt::format("value = {}", text));
    return line.size() == 1 ? toml_to_json(*line.get("value")) : nlohmann::json();
  } catch (const toml::parse_error&) {
    return {};
  }
}

std::string key_suggestion(std::string_view unknown, std::span<const SettingKey> keys) {
  if (const auto meant = suggested_key(unknown, keys)) return fmt::format("did you mean {}?", *meant);
  std::vector<std::string_view> names;
  for (const SettingKey& key : keys) names.push_back(key.name);
  return fmt::format("expected one of {}", fmt::join(names, ", "));
}

std::string_view expected_instead_of_table(const SettingKey& key) {
  if (key.kind == SettingKey::Kind::boolean) return "true or false";
  return key.value_name.empty() ? "a value" : key.value_name;
}

std::string json_as_text(const nlohmann::json& value) {
  if (value.is_number_float() && !std::isfinite(value.get<double>())) return fmt::to_string(value.get<double>());
  return value.is_string() ? value.get<std::string>() : control::json_text(value);
}

}  // namespace

struct SettingsTable::State {
  nlohmann::json values = nlohmann::json::object();
  std::set<std::string, std::less<>> from_flags;
  /// The whole paths that `--set` gave.
  std::set<std::string, std::less<>> assigned;
  /// Where each key that `over` added came from.
  std::map<std::string, std::string, std::less<>> from_below;
  std::optional<std::filesystem::path> file;
  /// The tables around this one: "reductions.saxs.".
  std::string prefix;
  /// The same for each key that `under` added.
  std::map<std::string, std::string, std::less<>> inner_prefixes;
  std::vector<SettingKey> declared;
  /// For a table within another: the names of the outermost one's keys.
  std::vector<std::string_view> top_level_keys;

  [[nodiscard]] std::string field(std::string_view key) const {
    const auto inner = inner_prefixes.find(key);
    return (inner == inner_prefixes.end() ? prefix : inner->second) + std::string(key);
  }

  [[nodiscard]] const nlohmann::json* find(std::string_view key) const {
    const auto found = values.find(key);
    return found == values.end() || found->is_null() ? nullptr : &*found;
  }

  [[nodiscard]] std::string where(std::string_view key) const {
    if (const auto found = from_below.find(key); found != from_below.end()) return found->second;
    if (assigned.contains(field(key))) return "--set " + field(key);
    if (from_flags.contains(key)) {
      std::string flag = fmt::format("--{}", key);
      std::ranges::replace(flag, '_', '-');
      return flag;
    }
    const auto within = assigned.lower_bound(field(key) + '.');
    if (within != assigned.end() && within->starts_with(field(key) + '.')) return field(key);
    return field(key) + (file ? " in " + file->string() : "");
  }

  [[noreturn]] void fail(std::string_view key, std::string_view reason) const {
    throw SettingError(field(key), reason);
  }

  [[noreturn]] void refuse_unknown(std::string_view written, std::string_view name) const {
    // A line that is added at the end of a file lands in its last table.
    const std::string advice =
        std::ranges::count(top_level_keys, name) > 0
            ? fmt::format("{} belongs at the top level{}", name, file ? ", above the first [table]" : "")
            : key_suggestion(name, declared);
    fail(written, fmt::format("unknown setting {}: {}", where(written), advice));
  }

  /// Lets a key be written as its flag is: with dashes, and `no-x = true` for `x = false`.
  void respell(std::span<const SettingKey> keys) {
    declared.assign(keys.begin(), keys.end());
    auto respelled = nlohmann::json::object();
    for (const auto& [written, given] : values.items()) {
      std::string name = written;
      nlohmann::json value = given;
      std::ranges::replace(name, '-', '_');
      auto key = std::ranges::find(keys, name, &SettingKey::name);
      if (key == keys.end() && name.starts_with("no_") && value.is_boolean()) {
        key = std::ranges::find(keys, name.substr(3), &SettingKey::name);
        if (key != keys.end() && key->kind != SettingKey::Kind::boolean) key = keys.end();
        value = !value.get<bool>();
      }
      if (key == keys.end()) refuse_unknown(written, name);
      if (respelled.contains(key->name)) fail(key->name, where(key->name) + " is set twice");
      if (value.is_object() && key->kind != SettingKey::Kind::file_only) {
        fail(key->name, fmt::format("{} is a table; expected {}", where(key->name), expected_instead_of_table(*key)));
      }
      if (key->names_files() && !assigned.contains(field(key->name))) resolve_paths(*key, value);
      respelled[std::string(key->name)] = std::move(value);
    }
    values = std::move(respelled);
  }

  void resolve_paths(const SettingKey& key, nlohmann::json& value) const {
    if (value.is_array()) {
      for (auto& item : value) resolve_paths(key, item);
    } else if (file && value.is_string() && !value.get_ref<const std::string&>().empty()) {
      if (is_word_in_place_of_file(key, value.get<std::string>())) return;
      value = (file->parent_path() / value.get<std::string>()).string();
    }
  }
};

SettingsTable::SettingsTable() : state_(std::make_shared<State>()) {}

SettingsTable::SettingsTable(State state) : state_(std::make_shared<State>(std::move(state))) {}

SettingsTable SettingsTable::load(const std::optional<std::filesystem::path>& file,
                                  const std::map<std::string, std::vector<std::string>>& flags,
                                  std::span<const SettingKey> keys, void (*amend_file)(nlohmann::json&),
                                  std::span<const std::string> assignments) {
  State state{.file = file, .declared = {keys.begin(), keys.end()}};
  if (file) {
    state.values = read_toml_file(*file);
    state.respell(keys);
    if (amend_file != nullptr) amend_file(state.values);
  }
  for (const auto& [name, given] : flags) {
    state.from_flags.insert(name);
    const auto key = std::ranges::find(keys, name, &SettingKey::name);
    if (key == keys.end()) throw InputError("unknown flag {}: {}", state.where(name), key_suggestion(name, keys));
    if (given.empty()) continue;
    if (const auto other = std::ranges::adjacent_find(given, std::not_equal_to{});
        key->only_once && other != given.end()) {
      throw InputError("{} is given twice, as '{}' and as '{}'; expected it once", state.where(name), other[0],
                       other[1]);
    }
    state.values[name] = key->is_repeatable() ? nlohmann::json(given) : nlohmann::json(given.back());
  }
  for (const auto& [path, value] : read_assignments(assignments, toml_value_or_null)) {
    const std::string name = path.substr(0, path.find('.'));
    const auto key = std::ranges::find(keys, name, &SettingKey::name);
    if (key == keys.end())
      state.fail(path, fmt::format("unknown setting --set {}: {}", path, key_suggestion(name, keys)));
    if ((name != path || value.is_object()) && key->kind != SettingKey::Kind::file_only) {
      state.fail(path,
                 fmt::format("--set {}: {} is no table; expected {}", path, name, expected_instead_of_table(*key)));
    }
    if (flags.contains(name)) state.fail(name, fmt::format("--set {} is given as {} too", path, state.where(name)));
    assign_at_path(state.values, path, value);
    state.assigned.insert(path);
    if (key->kind != SettingKey::Kind::file_only) state.from_flags.insert(name);
  }
  return SettingsTable(std::move(state));
}

SettingsTable SettingsTable::from_json(const nlohmann::json& document, std::span<const SettingKey> keys) {
  if (!document.is_object()) throw InputError("the settings must be a table of keys and values");
  State state;
  state.values = document;
  state.respell(keys);
  return SettingsTable(std::move(state));
}

SettingsTable SettingsTable::over(const nlohmann::json& values,
                                  const std::map<std::string, std::string>& origins) const {
  State state = *state_;
  for (const auto& [key, value] : values.items()) {
    if (has(key)) continue;
    state.values[key] = value;
    state.from_below[key] = origins.at(key);
  }
  return SettingsTable(std::move(state));
}

SettingsTable SettingsTable::under(const SettingsTable& inner) const {
  State state = *state_;
  for (const std::string& key : inner.names()) {
    state.values[key] = inner.json().at(key);
    state.from_flags.erase(key);
    state.inner_prefixes[key] = inner.state_->prefix;
  }
  return SettingsTable(std::move(state));
}

SettingsTable SettingsTable::with(const std::string& key, const nlohmann::json& value) const {
  State state = *state_;
  state.values[key] = value;
  if (value.is_null()) state.values.erase(key);
  return SettingsTable(std::move(state));
}

std::span<const SettingKey> SettingsTable::declarations() const { return state_->declared; }

bool SettingsTable::is_from_below(std::string_view key) const { return state_->from_below.contains(key); }

bool SettingsTable::has(std::string_view key) const { return state_->find(key) != nullptr; }

std::optional<std::string> SettingsTable::spelling(std::string_view key) const {
  const auto* value = state_->find(key);
  return value == nullptr ? std::nullopt : std::optional(json_as_text(*value));
}

std::optional<std::string> SettingsTable::text(std::string_view key) const {
  const auto* value = state_->find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_structured()) refuse(key, "one value");
  return json_as_text(*value);
}

std::vector<std::string> SettingsTable::texts(std::string_view key) const {
  const auto* value = state_->find(key);
  if (value == nullptr) return {};
  if (value->is_object()) refuse(key, "a text or a list of texts");
  std::vector<std::string> all;
  // Iterating a single value yields that value.
  for (const auto& item : *value) {
    if (item.is_structured() || item.is_null()) refuse(key, "a text or a list of texts");
    all.push_back(json_as_text(item));
  }
  return all;
}

std::vector<std::string> SettingsTable::names() const {
  std::vector<std::string> all;
  for (const auto& [name, value] : state_->values.items()) {
    if (!value.is_null()) all.push_back(name);
  }
  return all;
}

SettingsTable SettingsTable::table(std::string_view key, std::span<const SettingKey> keys) const {
  State inner{.assigned = state_->assigned, .file = state_->file, .prefix = fmt::format("{}{}.", state_->prefix, key)};
  inner.declared.assign(keys.begin(), keys.end());
  inner.top_level_keys = state_->top_level_keys;
  if (state_->prefix.empty()) {
    for (const SettingKey& outer : state_->declared) inner.top_level_keys.push_back(outer.name);
  }
  if (const auto* value = state_->find(key)) {
    if (!value->is_object()) refuse(key, "a table");
    inner.values = *value;
    if (!keys.empty()) inner.respell(keys);
  }
  return SettingsTable(std::move(inner));
}

const nlohmann::json& SettingsTable::json() const { return state_->values; }

const std::optional<std::filesystem::path>& SettingsTable::file() const { return state_->file; }

bool SettingsTable::from_flag(std::string_view key) const { return state_->from_flags.contains(key); }

std::vector<std::string> SettingsTable::assigned_paths() const {
  return {state_->assigned.begin(), state_->assigned.end()};
}

std::string SettingsTable::where(std::string_view key) const { return state_->where(key); }

void SettingsTable::refuse(std::string_view key, std::string_view expected) const {
  const auto* value = state_->find(key);
  if (value == nullptr) fail(key, fmt::format("{} is not set; expected {}", where(key), expected));
  fail(key, fmt::format("{} is '{}'; expected {}", where(key), json_as_text(*value), expected));
}

void SettingsTable::fail(std::string_view key, std::string_view reason) const { state_->fail(key, reason); }

std::string SettingsTable::field(std::string_view key) const { return state_->field(key); }

const SettingKey& SettingsTable::declaration(std::string_view name) const { return key_named(state_->declared, name); }

}  // namespace ringstream
