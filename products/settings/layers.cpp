#include "products/settings/layers.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "products/settings/keys.hpp"
#include "products/settings/values.hpp"
#include "products/settings/windows.hpp"

namespace ringstream {
namespace {

bool is_built_in_reduction(const SettingsTable& top, const std::string& name) {
  const std::vector<std::string> names = built_in_reductions(top);
  return std::ranges::find(names, name) != names.end();
}

SettingsTable table_of_reduction(const SettingsTable& top, std::string_view name) {
  // In TOML a key added at the end of a file lands in the last table, which is easy to overlook.
  const SettingsTable unchecked = top.table("reductions").table(name);
  for (const SettingKey& key : reduction_keys()) {
    if (scope_of_key(key.name) != KeyScope::top_only || !unchecked.has(key.name)) continue;
    unchecked.fail(key.name, fmt::format("{} holds for all reductions; move it to the top level, above the first table",
                                         unchecked.where(key.name)));
  }
  return top.table("reductions").table(name, reduction_table_keys());
}

}  // namespace

SettingsRecord::SettingsRecord() : values_(std::make_unique<nlohmann::json>(nlohmann::json::object())) {}
SettingsRecord::~SettingsRecord() = default;

void SettingsRecord::set_text(std::string_view key, std::string_view text) { (*values_)[key] = text; }
void SettingsRecord::set_texts(std::string_view key, const std::vector<std::string>& texts) { (*values_)[key] = texts; }
void SettingsRecord::set_boolean(std::string_view key, bool value) { (*values_)[key] = value; }
void SettingsRecord::set_integer(std::string_view key, std::size_t value) { (*values_)[key] = value; }
void SettingsRecord::set_number(std::string_view key, double value) { (*values_)[key] = value; }
void SettingsRecord::set_numbers(std::string_view key, const std::vector<double>& values) { (*values_)[key] = values; }

void SettingsRecord::set_one_or_more(std::string_view key, const std::vector<std::string>& texts) {
  (*values_)[key] = texts.size() == 1 ? nlohmann::json(texts.front()) : nlohmann::json(texts);
}

void SettingsRecord::set_range(std::string_view key, std::optional<Range> range) {
  if (range) set_numbers(key, {range->low, range->high});
}

void SettingsRecord::set_window(std::string_view key, const std::vector<double>& values, const std::string& unit) {
  set_numbers(key, values);
  if (!unit.empty()) (*values_)[key].push_back(unit);
}

void SettingsRecord::set_json(std::string_view key, const std::string& json_text) {
  (*values_)[key] = nlohmann::json::parse(json_text);
}

std::string SettingsRecord::text() const {
  return values_->dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> built_in_reductions(const SettingsTable& top) {
  std::vector<std::string> names;
  if (top.get<bool>(declared_key("radial"))) names.emplace_back("radial");
  if (is_switched_on(top, "cake")) names.emplace_back("cake");
  if (is_switched_on(top, "sum_frames")) names.emplace_back("summed");
  if (top.get<bool>(declared_key("statistics"))) names.emplace_back("statistics");
  return names;
}

ReductionLayers::ReductionLayers(const SettingsTable& top, std::string name, KeyNames& used_at_top)
    : top_(top),
      name_(std::move(name)),
      built_in_(is_built_in_reduction(top, name_)),
      own_(table_of_reduction(top, name_)),
      used_at_top_(used_at_top) {
  if (built_in_ && name_ == "summed") parent_ = table_of_reduction(top, "radial");
}

const SettingsTable& ReductionLayers::locate(std::string_view key, bool inherit) const {
  const KeyScope scope = scope_of_key(key);
  const bool is_for_this = scope == KeyScope::inherited ||
                           (scope == KeyScope::radial && (name_ == "radial" || name_ == "summed")) ||
                           (key == "cake" && name_ == "cake") || (key == "sum_frames" && name_ == "summed");
  const bool at_top = top_.has(key) && (built_in_ ? is_for_this : inherit && scope == KeyScope::inherited);
  // The flags describe the built-in reductions, so they win over those reductions' tables too.
  if (at_top && built_in_ && top_.from_flag(key)) return top_;
  if (own_.has(key)) return own_;
  if (parent_.has(key)) return parent_;
  return at_top ? top_ : own_;
}

const SettingsTable& ReductionLayers::use(std::string_view key, bool inherit) {
  const SettingsTable& table = locate(key, inherit);
  used_.emplace(key);
  if (&table == &top_) used_at_top_.emplace(key);
  return table;
}

const SettingsTable& ReductionLayers::find(std::string_view key) { return use(key, true); }

const SettingsTable& ReductionLayers::find_own(std::string_view key) { return use(key, false); }

const SettingsTable& ReductionLayers::find_in_table(std::string_view key) {
  used_.emplace(key);
  return !own_.has(key) && parent_.has(key) ? parent_ : own_;
}

std::string ReductionLayers::window_unit(const SettingsTable& table, std::string_view key) const {
  if (auto own = read_window_unit(table, key)) return *own;
  if (&table == &top_) return unit_around_window(top_.json(), "", key);
  return unit_around_window(top_.json(), &table == &parent_ ? "radial" : name_, key);
}

bool ReductionLayers::states(std::string_view key) const { return locate(key, false).has(key); }

void ReductionLayers::refuse_unused(std::string_view what) const {
  for (const std::string& key : own_.names()) {
    if (!used_.contains(key)) {
      own_.fail(key,
                fmt::format("{} has no effect on {}; remove it{}", own_.where(key), what, advice_for_unused_key(key)));
    }
  }
}

}  // namespace ringstream
