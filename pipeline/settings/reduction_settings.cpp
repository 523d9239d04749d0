#include "pipeline/settings/reduction_settings.hpp"

#include <algorithm>
#include <tuple>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/settings/pyfai_settings.hpp"
#include "pipeline/settings/reduction_checks.hpp"
#include "pipeline/settings/reduction_masks.hpp"
#include "products/product.hpp"
#include "products/settings/keys.hpp"
#include "products/settings/values.hpp"

namespace ringstream {
namespace {

const ProductKind& kind_named(std::string_view name) {
  const auto found = std::ranges::find(product_kinds(), name, &ProductKind::name);
  return found == product_kinds().end() ? product_kinds().front() : *found;
}

/// A key that belongs to another kind is refused later, as having no effect.
const ProductKind& kind_of_reduction(ReductionLayers& layers) {
  const SettingsTable& table = layers.find("kind");
  const auto stated = table.find<std::string>(declared_key("kind"));
  const std::string& name = layers.name();
  const ProductKind& by_name = kind_named(name == "cake" || name == "statistics" ? name : "");
  if (layers.built_in()) {
    if (stated && stated != by_name.name) table.refuse("kind", fmt::format("{}, or another name", by_name.name));
    return by_name;
  }
  if (stated) return kind_named(*stated);
  for (const ProductKind& kind : product_kinds()) {
    if (std::ranges::any_of(kind.implied_by, [&](std::string_view key) { return layers.states(key); })) return kind;
  }
  return by_name;
}

/// Adds it once for each of its channels.
void add_reduction(ReductionLayers& layers, ReductionFiles& files, std::vector<Reduction>& reductions) {
  const ProductKind& kind = kind_of_reduction(layers);
  SettingsRecord record;
  record.set_text("kind", kind.name);
  Reduction reduction;
  reduction.product = kind.read({layers, files, record, reduction.needs});

  // One that is made from other products has their channel.
  const SettingsTable no_channel;
  const SettingsTable& table = reduction.needs.pixels ? layers.find("channel") : no_channel;
  const std::vector<std::string> channels =
      is_switched_on(table, "channel") ? table.texts("channel") : std::vector<std::string>{""};
  layers.refuse_unused(fmt::format("this {} reduction", kind.name));
  for (const std::string& channel : channels) {
    const bool first = &channel == channels.data();
    reduction.name = first ? layers.name() : layers.name() + "_" + channel;
    if (!first) blaming(table.field("channel"), [&] { check_output_name(reduction.name, table.where("channel")); });
    reduction.channel = channel;
    if (!channel.empty()) record.set_text("channel", channel);
    reduction.settings_json = record.text();
    reductions.push_back(reduction);
  }
}

std::vector<std::string> names_of_reductions(const SettingsTable& top) {
  std::vector<std::string> names = built_in_reductions(top);
  const SettingsTable tables = top.table("reductions");
  for (const std::string& name : tables.names()) {
    blaming(tables.field(name), [&] { check_output_name(name, tables.where(name)); });
    const bool switched_off = name == "radial" || (name == "cake" && top.has("cake")) ||
                              (name == "statistics" && top.has("statistics")) ||
                              (name == "summed" && top.has("sum_frames"));
    if (!switched_off && std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  if (names.empty())
    throw InputError("there is nothing to compute: radial is switched off, and no other reduction is set");
  return names;
}

/// Nonsense would otherwise be kept, and refused only with the later change that puts it to use.
void check_unused_value(const SettingsTable& top, const std::string& key) {
  if (!is_switched_on(top, key)) return;
  if (key == "background_unit") {
    read_radial_unit(top, key);
  } else if (key == "percentile") {
    read_numbers(top, key, ":", "a percentile from 0 to 100, or two as LO:HI");
  } else if (key.starts_with("clip_") || key == "polarization_offset" || key == "background_scale" || key == "cut") {
    std::ignore = top.number(key);
  }
}

bool is_of_filter_or_background(const std::string& key) {
  return key == "filter" || key == "percentile" || key.starts_with("clip_") ||
         key.find("background") != std::string::npos;
}

void report_unused_top_keys(const SettingsTable& top, const KeyNames& used) {
  for (const std::string& key : top.names()) {
    const KeyScope scope = scope_of_key(key);
    if (used.contains(key) || (scope != KeyScope::radial && scope != KeyScope::inherited)) continue;
    // A file may hold keys for a reduction that a flag has switched off.
    if (top.from_flag(key) && (scope == KeyScope::radial || is_of_filter_or_background(key))) {
      top.fail(key, fmt::format("{} has no effect on any reduction; remove it{}", top.where(key),
                                advice_for_unused_key(key)));
    }
    check_unused_value(top, key);
    if (top.is_from_below(key)) continue;
    log::warning("{} has no effect on any reduction; remove it{}", top.where(key), advice_for_unused_key(key));
  }
}

std::string repeatable_settings(const SettingsTable& top, const ReductionRequest& request) {
  SettingsRecord record;
  if (is_switched_on(top, "poni")) record.set_text("poni", absolute_location(*top.text("poni")));
  // What came with the calibration is written out like all else, so it must not be applied a second time.
  if (top.has("poni_settings") || request.poni_settings_json != "{}") record.set_boolean("poni_settings", false);
  std::vector<std::string> masks = top.texts(poni_mask_key);
  if (is_switched_on(top, "mask")) std::ranges::copy(top.texts("mask"), std::back_inserter(masks));
  if (!masks.empty()) record.set_texts("mask", absolute_locations(masks));
  if (is_switched_on(top, "inverted_mask"))
    record.set_texts("inverted_mask", absolute_locations(top.texts("inverted_mask")));
  record.set_text("flip", read_flip(top));
  for (const std::string_view key : {"trust", "negative_pixels"}) {
    if (is_switched_on(top, key)) record.set_text(key, *top.text(key));
  }
  record.set_boolean("radial", request.reductions.front().name == "radial");
  SettingsRecord reductions;
  for (const Reduction& reduction : request.reductions) reductions.set_json(reduction.name, reduction.settings_json);
  record.set_json("reductions", reductions.text());
  return record.text();
}

}  // namespace

std::shared_ptr<const ReductionRequest> read_reduction_request(const SettingsTable& given,
                                                               const ReductionInputs& inputs) {
  auto request = std::make_shared<ReductionRequest>();
  ReductionFiles(given, inputs).load_calibration(*request);
  const SettingsTable settings = over_pyfai_settings(given, inputs, *request);
  ReductionFiles files(settings, inputs);
  if (is_switched_on(settings, "trust")) {
    const bool header = settings.get<std::string>(declared_key("trust")) == "header_wavelength";
    request->trust = header ? Trust::header_wavelength : Trust::calibration;
  }
  if (is_switched_on(settings, "negative_pixels")) {
    const bool data = settings.get<std::string>(declared_key("negative_pixels")) == "data";
    request->negative_pixels = data ? NegativePixels::data : NegativePixels::flags;
  }

  KeyNames used_at_top;
  for (const std::string& name : names_of_reductions(settings)) {
    ReductionLayers layers(settings, name, used_at_top);
    add_reduction(layers, files, request->reductions);
  }
  std::ranges::sort(request->reductions, {}, [](const Reduction& reduction) {
    return std::tuple(reduction.name != "radial", reduction.name != "cake", std::string_view(reduction.name));
  });
  report_unused_top_keys(settings, used_at_top);

  load_masks(settings, inputs, *request);
  check_reduction_request(*request);
  request->settings_json = repeatable_settings(settings, *request);
  return request;
}

}  // namespace ringstream
