#include "products/settings/layers.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "products/binning/binned_product.hpp"
#include "products/normalizing/absolute_scale.hpp"
#include "products/normalizing/absorption.hpp"
#include "products/settings/values.hpp"

namespace ringstream {
namespace {

// These two lists belong to no one kind of reduction.
std::span<const SettingKey> calibration_keys() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "poni", .kind = path, .value_name = "FILE", .help = "pyFAI calibration",
       .if_unset = "the geometry in each series' header", .scope = top_only, .label = "PONI file"},
      {.name = "goniometer", .kind = path, .value_name = "FILE.json",
       .help = "pyFAI goniometer, in place of --poni; its positions are beamline values", .scope = top_only},
      {.name = "wavelength", .kind = number, .value_name = "METRES",
       .help = "The wavelength in metres, over the calibration's and the header's", .only_once = true,
       .bounds = {1e-12, 1e-8}, .unit = "metres", .scope = top_only},
      {.name = "energy", .kind = number, .value_name = "KEV", .help = "The same as an energy in keV",
       .only_once = true, .bounds = {0.1, 200}, .unit = "keV", .scope = top_only},
      {.name = "energy_from", .kind = value, .value_name = "'NAME [keV|eV]'",
       .help = "The beamline value that is each frame's energy, in keV unless stated", .scope = top_only},
      {.name = "wavelength_from", .kind = value, .value_name = "'NAME [A|nm|m]'",
       .help = "The beamline value that is each frame's wavelength, in A unless stated", .scope = top_only},
      {.name = "common_axis", .kind = boolean,
       .help = "Give all wavelengths one axis, at the cost of a plan for each", .scope = top_only},
      {.name = "pose_tolerance", .kind = number, .value_name = "PIXELS",
       .help = "Poses that differ by no more than this share a plan", .preset = "0", .bounds = {0, 10},
       .scope = top_only},
      {.name = "poni_settings", .kind = boolean, .help = "Apply the settings in a pyFAI JSON", .preset = "true",
       .scope = top_only, .manual = "Apply the [settings in a pyFAI JSON](calibration.md#pyfais-integration-settings)"},
      {.name = "mask", .kind = paths, .value_name = "FILE[::DATASET]",
       .help = "Pixels that are not zero here are left out; may be repeated", .scope = top_only, .label = "Mask",
       .manual = "One or more images; pixels that are not zero are left out"},
      {.name = "inverted_mask", .kind = paths, .value_name = "FILE[::DATASET]",
       .help = "Pixels that are zero here are left out; may be repeated", .scope = top_only,
       .manual = "The same, where zero means left out"},
      {.name = "mask_above", .kind = integer, .value_name = "COUNT",
       .help = "In each frame, leave out the pixels with more counts", .bounds = {0, UINT32_MAX}, .scope = top_only},
      {.name = "mask_below", .kind = number, .value_name = "COUNT",
       .help = "In each frame, leave out the pixels with fewer counts", .bounds = {-2e9, 2e9}, .scope = top_only},
      {.name = "flip", .kind = choice, .value_name = "auto|none|masks|ud",
       .help = "What was made on the frame upside down; ud is masks and calibration", .preset = "auto",
       .scope = top_only, .label = "Made on",
       .choice_labels = "as the files tell|the frame as sent|masks upside down|all upside down",
       .about_files = true, .always_shown = true,
       .manual = "[What was made on the frame upside down](calibration.md#dioptas-and-masks-that-are-upside-down): "
                 "`none`, `masks` (and label images), or `ud` (the calibration too)"},
      {.name = "trust", .kind = choice, .value_name = "calibration|header_wavelength",
       .help = "What holds if a header contradicts the calibration", .scope = top_only, .label = "In a conflict, trust",
       .choice_labels = "neither: doubt it|the calibration|the header's wavelength", .about_files = true,
       .manual = "[What holds](calibration.md#when-the-header-contradicts-the-calibration) if a header contradicts "
                 "the calibration"},
      {.name = "negative_pixels", .kind = choice, .value_name = "flags|data", .help = "What negative counts are",
       .if_unset = "as the file and the model tell", .scope = top_only,
       .manual = "Whether [negative pixels](masks.md#pixels-that-are-left-out) are `flags` or `data`"},
  };
  // clang-format on
  return keys;
}

std::span<const SettingKey> naming_keys() {
  static const std::string kinds = [] {
    std::vector<std::string_view> names;
    for (const ProductKind& kind : product_kinds()) names.push_back(kind.name);
    return fmt::to_string(fmt::join(names, "|"));
  }();
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static const SettingKey keys[] = {
      {.name = "radial", .kind = boolean, .help = "Make the pattern named radial", .preset = "true", .scope = top_only,
       .always_shown = true},
      {.name = "reductions", .kind = file_only, .help = "Further reductions, by name", .scope = top_only},
      {.name = "kind", .kind = choice, .value_name = kinds, .help = "The kind of reduction",
       .if_unset = "as its keys tell", .scope = table_only},
      {.name = "input", .kind = value, .value_name = "NAME", .help = "The reduction that it is made from",
       .preset = "radial", .scope = table_only},
      {.name = "detectors", .kind = values, .value_name = "NAME", .help = "The detectors that it merges",
       .scope = table_only, .enabled_by = "give serve or reduce a [detectors.NAME] table for each"},
  };
  // clang-format on
  return keys;
}

/// No reduction's key has the scope `start_up`.
std::vector<SettingKey> keys_except(SettingKey::Scope scope) {
  std::vector<SettingKey> keys;
  for (const SettingGroup& group : reduction_groups()) {
    std::ranges::copy_if(group.keys, std::back_inserter(keys),
                         [&](const SettingKey& key) { return key.scope != scope; });
  }
  return keys;
}

}  // namespace

std::span<const SettingGroup> reduction_groups() {
  static const std::vector<SettingGroup> groups = [] {
    std::vector<SettingGroup> all{{"calibration", calibration_keys()}, {"naming", naming_keys()}};
    for (const ProductKind& kind : product_kinds())
      all.push_back({kind.name, kind.keys, kind.example_key, kind.example});
    all.insert(all.end(), {{"corrections", correction_keys()},
                           {"absolute_scale", absolute_scale_keys()},
                           {"absorption", absorption_keys()},
                           {"noise", noise_keys()},
                           {"errors_and_sums", error_and_sum_keys()},
                           {"frame_choice", frame_choice_keys()},
                           {"filters", filter_keys()},
                           {"backgrounds", background_keys()}});
    return all;
  }();
  return groups;
}

std::span<const SettingKey> reduction_keys() {
  static const std::vector<SettingKey> keys = keys_except(SettingKey::Scope::table_only);
  return keys;
}

std::span<const SettingKey> reduction_table_keys() {
  static const std::vector<SettingKey> keys = keys_except(SettingKey::Scope::top_only);
  return keys;
}

const SettingKey& declared_key(std::string_view name) {
  static const std::vector<SettingKey> keys = keys_except(SettingKey::Scope::start_up);
  return key_named(keys, name);
}

SettingKey::Scope scope_of_key(std::string_view name) {
  const auto found = std::ranges::find(reduction_table_keys(), name, &SettingKey::name);
  return found == reduction_table_keys().end() ? SettingKey::Scope::top_only : found->scope;
}

std::string advice_for_unused_key(std::string_view name) {
  if (const auto way = declared_key(name).enabled_by; !way.empty()) return fmt::format(", or {}", way);
  if (name == "azimuth_range") return ": slices placed by first_slice_centre fill the circle";
  if (name == "bins") return ": edges, cake, profile and map each give their own number of bins";
  return "";
}

SettingsTable table_of_reduction(const SettingsTable& top, std::string_view name) {
  // In TOML a key added at the end of a file lands in the last table, which is easy to overlook.
  const SettingsTable unchecked = top.table("reductions").table(name);
  for (const SettingKey& key : reduction_keys()) {
    if (scope_of_key(key.name) != SettingKey::Scope::top_only || !unchecked.has(key.name)) continue;
    unchecked.fail(key.name, fmt::format("{} holds for all reductions; move it to the top level, above the first table",
                                         unchecked.where(key.name)));
  }
  return top.table("reductions").table(name, reduction_table_keys());
}

bool reaches_built_in(std::string_view key, std::string_view name) {
  using enum SettingKey::Scope;
  const SettingKey::Scope scope = scope_of_key(key);
  return scope == inherited || (scope == radial && (name == "radial" || name == "summed")) ||
         key == find_built_in(name)->key;
}

ProductSettings::ProductSettings(RequestSettings& whole, std::string product)
    : request(whole),
      name(std::move(product)),
      built_in(std::ranges::count(built_in_reductions(whole.top), name) > 0),
      own_(table_of_reduction(whole.top, name)) {
  if (built_in && name == "summed") parent_ = table_of_reduction(top_, "radial");
}

const SettingsTable& ProductSettings::locate(std::string_view key, bool inherit) const {
  const bool at_top = top_.has(key) && (built_in ? reaches_built_in(key, name)
                                                 : inherit && scope_of_key(key) == SettingKey::Scope::inherited);
  // The flags describe the built-in reductions, so they win over those reductions' tables too.
  if (at_top && built_in && top_.from_flag(key)) return top_;
  if (own_.has(key)) return own_;
  if (parent_.has(key)) return parent_;
  return at_top ? top_ : own_;
}

const SettingsTable& ProductSettings::use(std::string_view key, bool inherit) {
  const SettingsTable& table = locate(key, inherit);
  used_.emplace(key);
  if (&table == &top_) request.used.emplace(key);
  return table;
}

const SettingsTable& ProductSettings::find_in_table(std::string_view key) {
  used_.emplace(key);
  return !own_.has(key) && parent_.has(key) ? parent_ : own_;
}

std::string ProductSettings::window_unit(const SettingsTable& table, std::string_view key) const {
  if (auto own = read_window_unit(table, key)) return *own;
  if (&table == &top_) return unit_around_window(top_.json(), "", key);
  return unit_around_window(top_.json(), &table == &parent_ ? "radial" : name, key);
}

bool ProductSettings::states(std::string_view key) const { return locate(key, false).has(key); }

void ProductSettings::refuse_unused(std::string_view what) const {
  for (const std::string& key : own_.names()) {
    if (!used_.contains(key)) {
      own_.fail(key,
                fmt::format("{} has no effect on {}; remove it{}", own_.where(key), what, advice_for_unused_key(key)));
    }
  }
}

void ProductSettings::take_input() {
  needs.products.push_back(take<std::string>("input"));
  needs.pixels = false;
}

std::string ProductSettings::radial_unit() {
  return read_radial_unit(find("unit"), "unit").value_or(std::string(default_radial_unit));
}

}  // namespace ringstream
