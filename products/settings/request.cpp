// Reads the settings of all reductions into one request, and checks that its parts agree.

#include <algorithm>
#include <tuple>

#include "core/log.hpp"
#include "products/operator_queue.hpp"
#include "products/product.hpp"
#include "products/settings/files.hpp"
#include "products/settings/given_wavelength.hpp"
#include "products/settings/motion_settings.hpp"
#include "products/steps/value_formula.hpp"
#include "products/summing/frame_choice.hpp"
#include "reduce/geometry/units.hpp"
#include "settings/merge_patch.hpp"

namespace ringstream {
namespace {

const ProductKind& kind_named(std::string_view name) {
  const auto found = std::ranges::find(product_kinds(), name, &ProductKind::name);
  return found == product_kinds().end() ? product_kinds().front() : *found;
}

/// A key that belongs to another kind is refused later, as having no effect.
const ProductKind& kind_of_reduction(ProductSettings& settings) {
  const SettingsTable& table = settings.find("kind");
  const auto stated = table.find<std::string>(declared_key("kind"));
  const BuiltInReduction* namesake = find_built_in(settings.name);
  const ProductKind& by_name = kind_named(namesake != nullptr ? namesake->kind : "");
  if (settings.built_in) {
    if (stated && stated != by_name.name) table.refuse("kind", fmt::format("{}, or another name", by_name.name));
    return by_name;
  }
  if (stated) return kind_named(*stated);
  for (const ProductKind& kind : product_kinds()) {
    if (std::ranges::any_of(kind.implied_by, [&](std::string_view key) { return settings.states(key); })) return kind;
  }
  return by_name;
}

/// Nonsense would otherwise be kept, and refused only with the later change that puts it to use.
void check_unused_value(const SettingsTable& top, const std::string& key) {
  if (!is_switched_on(top, key)) return;
  if (key == "background_unit") {
    read_radial_unit(top, key);
  } else if (key == "background_scale") {
    loading_for_key(top, key, [&] { return ValueFormula(*top.text(key)); });
  } else if (key == "percentile") {
    read_numbers(top, key, ":", "a percentile from 0 to 100, or two as LO:HI");
  } else if (const SettingKey& declared = declared_key(key);
             !declared.enabled_by.empty() && declared.kind != SettingKey::Kind::boolean) {
    std::ignore = top.number(key);
  }
}

bool is_of_filter_or_background(const std::string& key) {
  return key == "filter" || key == "percentile" || key.starts_with("clip_") ||
         key.find("background") != std::string::npos;
}

std::string repeatable_settings(const SettingsTable& top, const ReductionRequest& request, std::string_view flip) {
  nlohmann::json record;
  if (is_switched_on(top, "poni")) record["poni"] = absolute_location(*top.text("poni"));
  record_motion(top, request, record);
  // What came with the calibration is written out like all else, so it must not be applied a second time.
  if (top.has("poni_settings") || request.poni_settings_json != "{}") record["poni_settings"] = false;
  std::vector<std::string> masks = top.texts(poni_mask_key);
  if (is_switched_on(top, "mask")) std::ranges::copy(top.texts("mask"), std::back_inserter(masks));
  if (!masks.empty()) record["mask"] = absolute_locations(masks);
  if (is_switched_on(top, "inverted_mask")) record["inverted_mask"] = absolute_locations(top.texts("inverted_mask"));
  record["flip"] = flip;
  for (const std::string_view key : {"trust", "negative_pixels"}) {
    if (is_switched_on(top, key)) record[key] = *top.text(key);
  }
  for (const std::string_view key : {"wavelength", "energy"}) {
    if (is_switched_on(top, key)) record[key] = *top.number(key);
  }
  if (request.mask_above) record["mask_above"] = *request.mask_above;
  if (request.mask_below) record["mask_below"] = *request.mask_below;
  record["radial"] = request.reductions.front().name == "radial";
  for (const Reduction& one : request.reductions) {
    if (!one.is_operator()) record["reductions"][one.name] = nlohmann::json::parse(one.settings_json);
  }
  return control::json_text(record);
}

void load_count_limits(const SettingsTable& top, ReductionRequest& request) {
  if (is_switched_on(top, "mask_above")) request.mask_above = top.get<std::uint32_t>(declared_key("mask_above"));
  if (is_switched_on(top, "mask_below")) request.mask_below = top.get<double>(declared_key("mask_below"));
  if (request.mask_above && request.mask_below > *request.mask_above) {
    top.refuse("mask_below", fmt::format("at most {}, or no pixel is left", top.where("mask_above")));
  }
}

void check_image_shapes(const ReductionRequest& request) {
  const std::vector<ImageShape> images = image_shapes(request);
  for (const ImageShape& image : images) {
    if (const Detector* detector = request.geometry ? &request.geometry->detector : nullptr;
        detector != nullptr && detector->shape.value_or(image.shape) != image.shape) {
      throw SettingError(image.field, fmt::format("{} has {}, but the calibration's {} has {}", image.origin,
                                                  to_string(image.shape), detector->name, to_string(*detector->shape)));
    }
    if (image.shape == images.front().shape) continue;
    throw SettingError(image.field, fmt::format("{} has {} but {} has {}", image.origin, to_string(image.shape),
                                                images.front().origin, to_string(images.front().shape)));
  }
}

void check_wavelength_is_known(const ReductionRequest& request) {
  if (!request.geometry || request.geometry->wavelength) return;
  for (const Reduction& reduction : request.reductions) {
    for (const std::string& unit : reduction.needs.units) {
      if (!needs_wavelength(find_unit(unit).quantity)) continue;
      throw InputError(
          "reduction '{}': the unit {} needs a wavelength, and the calibration has none; add it, give --wavelength or "
          "--energy, or use 2th_deg or r_mm",
          reduction.name, unit);
    }
  }
}

}  // namespace

std::vector<std::string> names_of_reductions(const SettingsTable& top) {
  std::vector<std::string> names = built_in_reductions(top);
  const SettingsTable tables = top.table("reductions");
  for (const std::string& name : tables.names()) {
    blaming(tables.field(name), [&] { check_output_name(name, tables.where(name)); });
    const BuiltInReduction* built_in = find_built_in(name);
    const bool switched_off = built_in != nullptr && top.has(built_in->key);
    if (!switched_off && std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  return names;
}

void report_unused_top_keys(const RequestSettings& settings) {
  using enum SettingKey::Scope;
  const SettingsTable& top = settings.top;
  for (const std::string& key : top.names()) {
    const SettingKey::Scope scope = scope_of_key(key);
    if (settings.used.contains(key) || (scope != radial && scope != inherited)) continue;
    if (std::ranges::count(frame_choice_keys(), key, &SettingKey::name) > 0) continue;
    // A file may hold keys for a reduction that a flag has switched off.
    if (top.from_flag(key) && (scope == radial || is_of_filter_or_background(key))) {
      top.fail(key, fmt::format("{} has no effect on any reduction; remove it{}", top.where(key),
                                advice_for_unused_key(key)));
    }
    check_unused_value(top, key);
    if (top.is_from_below(key)) continue;
    log::warning("{} has no effect on any reduction; remove it{}", top.where(key), advice_for_unused_key(key));
  }
}

void add_reduction(ProductSettings& settings, std::vector<Reduction>& reductions) {
  const ProductKind& kind = kind_of_reduction(settings);
  settings.record["kind"] = kind.name;
  const std::shared_ptr<const Product> product = kind.read(settings);

  // One that is made from other products has their channel.
  const SettingsTable no_channel;
  const SettingsTable& table = settings.needs.pixels ? settings.find("channel") : no_channel;
  const std::vector<std::string> channels =
      is_switched_on(table, "channel") ? table.texts("channel") : std::vector<std::string>{""};
  settings.refuse_unused(fmt::format("this {} reduction", kind.name));
  for (const std::string& channel : channels) {
    const bool first = &channel == channels.data();
    const std::string name = first ? settings.name : settings.name + "_" + channel;
    if (!first) blaming(table.field("channel"), [&] { check_output_name(name, table.where("channel")); });
    if (!channel.empty()) settings.record["channel"] = channel;
    reductions.push_back({name, channel, product, settings.needs, control::json_text(settings.record)});
  }
}

std::shared_ptr<const ReductionRequest> read_reduction_request(const SettingsTable& given,
                                                               const ReductionInputs& inputs) {
  if (given.has("detectors")) {
    given.fail("detectors", fmt::format("{} is for serve and reduce, which take several detectors; here there is one",
                                        given.where("detectors")));
  }
  auto request = std::make_shared<ReductionRequest>();
  request->detector = inputs.detector;
  load_calibration(given, inputs, *request);
  load_motion(given, inputs, *request);
  load_given_wavelength(given, *request);
  const SettingsTable settings = over_pyfai_settings(given, inputs, *request);
  load_count_limits(settings, *request);
  // In both enumerations the choices follow `unstated`.
  const auto choice = [&](std::string_view key) {
    return is_switched_on(settings, key) ? 1 + settings.get<int>(declared_key(key)) : 0;
  };
  request->trust = static_cast<Trust>(choice("trust"));
  request->negative_pixels = static_cast<NegativePixels>(choice("negative_pixels"));

  RequestSettings shared{settings, inputs, &given};
  for (const std::string& name : names_of_reductions(settings)) {
    ProductSettings own(shared, name);
    add_reduction(own, request->reductions);
  }
  std::ranges::sort(request->reductions, {}, [](const Reduction& reduction) {
    return std::tuple(reduction.name != "radial", reduction.name != "cake", std::string_view(reduction.name));
  });
  if (request->reductions.empty()) {
    throw InputError("there is nothing to compute: radial is switched off, and no other reduction is set");
  }
  if (!inputs.measuring) report_unused_top_keys(shared);
  add_operators(inputs.operators, *request);

  const std::string_view flip = load_masks(settings, inputs, *request);
  check_image_shapes(*request);
  check_wavelength_is_known(*request);
  for (const Reduction& reduction : request->reductions) reduction.product->check(reduction, *request);
  in_order_of_inputs(*request);
  if (std::ranges::none_of(request->reductions, [](const Reduction& one) { return one.needs.pixels; })) {
    throw InputError("operators need a reduction of the frames beside them, such as radial or statistics");
  }
  request->settings_json = repeatable_settings(settings, *request, flip);
  // With several detectors, the sum may be a merged one or another detector's.
  if (inputs.detector.empty() && !inputs.measuring) {
    report_unused_choice(settings, {request.get()});
    add_selections(*request);
  }
  return request;
}

}  // namespace ringstream
