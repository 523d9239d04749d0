#include <algorithm>

#include "products/product.hpp"

namespace ringstream {

// Each is defined in kinds/.
ProductKind pattern_kind(), cake_kind(), profile_kind(), map_kind(), peak_kind(), regions_kind(), statistics_kind(),
    sum_by_kind(), fit_kind(), strain_kind(), lattice_kind(), guinier_kind(), over_kind(), spots_kind();

namespace {

ProductKind reading_its_input(ProductKind kind) {
  kind.input_key = "input";
  return kind;
}

const ProductKind& kind_of_table(const nlohmann::json& table) {
  const auto stated = table.find("kind");
  const auto is_it = [&](const ProductKind& kind) {
    if (stated != table.end()) return stated->is_string() && stated->get_ref<const std::string&>() == kind.name;
    return std::ranges::any_of(kind.implied_by, [&](std::string_view key) { return table.contains(key); });
  };
  const auto found = std::ranges::find_if(product_kinds(), is_it);
  return found == product_kinds().end() ? product_kinds().front() : *found;
}

}  // namespace

std::span<const ProductKind> product_kinds() {
  static const std::vector kinds{pattern_kind(), cake_kind(),    profile_kind(),    map_kind(),
                                 peak_kind(),    regions_kind(), statistics_kind(), reading_its_input(sum_by_kind()),
                                 fit_kind(),     strain_kind(),  lattice_kind(),    guinier_kind(),
                                 over_kind(),    spots_kind()};
  return kinds;
}

std::string_view input_key_of(const nlohmann::json& table) {
  const std::string_view key = kind_of_table(table).input_key;
  return key.empty() && table.contains("input") ? "input" : key;
}

std::string input_of_table(const nlohmann::json& table) {
  const std::string_view key = input_key_of(table);
  if (key.empty()) return {};
  const auto stated = table.find(key);
  const bool is_text = stated != table.end() && stated->is_string();
  const std::string name = is_text ? stated->get<std::string>() : std::string(declared_key(key).preset);
  return name.substr(0, name.find('.'));
}

bool errors_are_needed(const SettingsTable& top, const std::string& reduction) {
  const auto tables = top.json().find("reductions");
  if (tables == top.json().end() || !tables->is_object()) return false;
  for (const nlohmann::json& table : *tables) {
    if (!kind_of_table(table).needs_errors) continue;
    std::string input = input_of_table(table);
    // A circle of inputs is refused later.
    for (std::size_t steps = 0; steps < tables->size() && tables->contains(input) && input != reduction; ++steps) {
      input = input_of_table(tables->at(input));
    }
    // A further channel adds its name to the reduction's.
    if (input == reduction || input.starts_with(reduction + "_")) return true;
  }
  return false;
}

constexpr BuiltInReduction built_ins[] = {{"radial", "radial", "pattern"},
                                          {"cake", "cake", "cake"},
                                          {"summed", "sum_frames", "pattern"},
                                          {"statistics", "statistics", "statistics"}};

const BuiltInReduction* find_built_in(std::string_view name) {
  const auto* found = std::ranges::find(built_ins, name, &BuiltInReduction::name);
  return found == std::end(built_ins) ? nullptr : found;
}

std::vector<std::string> built_in_reductions(const SettingsTable& top) {
  std::vector<std::string> names;
  for (const BuiltInReduction& one : built_ins) {
    const SettingKey& key = declared_key(one.key);
    if (key.kind == SettingKey::Kind::boolean ? top.get<bool>(key) : is_switched_on(top, one.key))
      names.emplace_back(one.name);
  }
  return names;
}

}  // namespace ringstream
