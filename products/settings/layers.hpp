#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "reduce/geometry/binning.hpp"
#include "settings/table.hpp"

namespace ringstream {

using KeyNames = std::set<std::string, std::less<>>;

/// A JSON object, written key by key.
class SettingsRecord {
 public:
  SettingsRecord();
  ~SettingsRecord();
  SettingsRecord(const SettingsRecord&) = delete;
  SettingsRecord& operator=(const SettingsRecord&) = delete;

  void set_text(std::string_view key, std::string_view text);
  void set_texts(std::string_view key, const std::vector<std::string>& texts);
  /// A list only if there are several.
  void set_one_or_more(std::string_view key, const std::vector<std::string>& texts);
  void set_boolean(std::string_view key, bool value);
  void set_integer(std::string_view key, std::size_t value);
  void set_number(std::string_view key, double value);
  void set_numbers(std::string_view key, const std::vector<double>& values);
  /// Leaves the key out if there is no range.
  void set_range(std::string_view key, std::optional<Range> range);
  /// The numbers, and then the unit unless it is empty.
  void set_window(std::string_view key, const std::vector<double>& values, const std::string& unit);
  void set_json(std::string_view key, const std::string& json_text);

  [[nodiscard]] std::string text() const;

 private:
  std::unique_ptr<nlohmann::json> values_;
};

/// One reduction's settings: its own table over the top level. Notes which keys are read, so that one which has no
/// effect can be refused.
class ReductionLayers {
 public:
  /// The top-level keys that are read are added to `used_at_top`.
  ReductionLayers(const SettingsTable& top, std::string name, KeyNames& used_at_top);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const SettingsTable& top() const { return top_; }
  /// Whether the top level declares it, as `--cake` does `cake`.
  [[nodiscard]] bool built_in() const { return built_in_; }

  /// The table whose `key` counts. It may not have the key.
  const SettingsTable& find(std::string_view key);
  /// The same, without what it would merely inherit.
  const SettingsTable& find_own(std::string_view key);
  /// The same, with nothing from the top level, even for a built-in reduction.
  const SettingsTable& find_in_table(std::string_view key);
  /// The unit that the window `key` was written in. `table` is one that `find` gave, or a region.
  [[nodiscard]] std::string window_unit(const SettingsTable& table, std::string_view key) const;
  /// Whether `find_own` would have the key. Does not count as reading it.
  [[nodiscard]] bool states(std::string_view key) const;

  /// `what` describes the reduction: "a pattern".
  void refuse_unused(std::string_view what) const;

 private:
  [[nodiscard]] const SettingsTable& locate(std::string_view key, bool inherit) const;
  const SettingsTable& use(std::string_view key, bool inherit);

  const SettingsTable& top_;
  std::string name_;
  bool built_in_;
  SettingsTable own_;
  /// For `summed`, the table of `radial`; else empty.
  SettingsTable parent_;
  KeyNames used_;
  KeyNames& used_at_top_;
};

/// Those of `radial`, `cake`, `summed` and `statistics` that the top level asks for.
std::vector<std::string> built_in_reductions(const SettingsTable& top);

}  // namespace ringstream
