// The part of `ResultReader` that finds which saved bins a reduction is made from.

#include <algorithm>

#include "core/log.hpp"
#include "products/saved/result_reader.hpp"
#include "products/saved/saved_keys.hpp"
#include "settings/merge_patch.hpp"

namespace ringstream {
namespace {

/// Nothing unless its background was the last series.
std::optional<std::uint64_t> background_series_in(const SavedOutput& output, std::uint32_t line) {
  const Array* const declared = find_array(output.description.layout, "background_series");
  if (declared == nullptr || declared->type != DataType::uint64) return std::nullopt;
  const auto [first, count] = output.rows_of_series(line);
  const Patterns row = output.read(first, std::min<std::uint64_t>(count, 1)).patterns;
  const std::span<const std::uint64_t> numbers = find_array(row, "background_series")->data.as<const std::uint64_t>();
  return numbers.empty() ? blank_value<std::uint64_t>() : numbers.front();
}

}  // namespace

void ResultReader::check_same_pixels(const std::string& name, const Asked& asked, const std::string& source) const {
  nlohmann::json saved = without_image_paths(records_.at(source));
  const nlohmann::json wanted = without_image_paths(asked.record);
  // Errors can be left out, with all that they were made of.
  if (wanted.value("errors", "") == "none") {
    for (const char* key : {"gain", "read_noise"}) saved.erase(key);
    saved["errors"] = "none";
  }
  std::optional<std::string> key = differing_key(wanted, saved, SavedKey::pixels);
  std::string before =
      key && saved.contains(*key) ? fmt::format("with {} = {}", *key, saved.at(*key).dump()) : "without it";
  for (const auto& [image_key, image] :
       {std::pair{"flat", asked.reduction.needs.flat}, {"dark", asked.reduction.needs.dark}}) {
    if (key || saved.contains("detectors") || is_same_saved_image(image.image, saved_image(source, image_key)))
      continue;
    key = image_key;
    before = saved_image(source, image_key) ? "with another image" : "without it";
  }
  if (!key) return;
  const std::optional<SettingsTable> table = layers_->given(name, *key);
  throw InputError("{} acts on the pixels, and '{}' was saved {}; only the raw frames can be reduced in another way",
                   table ? table->where(*key) : *key, source, before);
}

std::vector<const SavedBins*> ResultReader::sources_for(const std::string& name, const std::string& kind) const {
  std::vector<const SavedBins*> sources;
  for (const SavedBins& saved : bins_) {
    const std::string its_kind = saved.record.value("kind", "");
    if (its_kind == kind || (its_kind == "cake" && kind != "map")) sources.push_back(&saved);
  }
  std::ranges::sort(sources, {}, [&](const SavedBins* saved) {
    const std::string own = name_of(*saved);
    return std::tuple(own != name, saved->is_sum(), saved->record.value("kind", "") != kind, own != "radial",
                      own != "cake", own);
  });
  return sources;
}

std::pair<std::shared_ptr<SavedProduct>, const SavedBins*> ResultReader::from_first_source(
    const std::string& name, std::vector<const SavedBins*> sources, const Asked& asked,
    SavedProduct::Changes changes) const {
  // Frames give a new sum exactly, and their values give it a background's scale.
  const SavedBins& model = *sources.front();
  const bool subtracts_anew = layers_->given(name, "background_scale") || layers_->given(name, "background");
  const bool wants_frames = differing_key(asked.record, model.record, SavedKey::sum) || !job_.new_values.empty() ||
                            (subtracts_anew && asked.record.value("background_scale", nlohmann::json()).is_string());
  if (wants_frames && model.is_sum()) std::rotate(sources.begin(), sources.begin() + 1, sources.end());

  std::string refusal;
  for (const SavedBins* source : sources) {
    try {
      check_same_pixels(name, asked, name_of(*source));
      const auto& wanted = dynamic_cast<const BinnedProduct&>(*asked.reduction.product);
      return {std::make_shared<SavedProduct>(entry_, *source, feed_, wanted, asked.record, changes), source};
    } catch (const InputError& error) {
      // That a sum cannot give it says least.
      if (refusal.empty() || (source == sources[1] && sources[0]->is_sum() && !source->is_sum()))
        refusal = error.what();
    }
  }
  throw InputError("reduction '{}': {}", name, refusal);
}

Reduction ResultReader::binned(const std::string& name, const std::string& kind) {
  const std::vector<const SavedBins*> sources = sources_for(name, kind);
  if (sources.empty()) throw InputError("reduction '{}': the file has nothing that a {} can be made from", name, kind);
  const SavedBins& model = *sources.front();
  nlohmann::json base = model.record;
  if (name_of(model) != name && !model.is_sum()) erase_saved_keys(base, SavedKey::sum);
  base["kind"] = kind;
  if (kind == "pattern" && model.radial) base["bins"] = model.radial->centres.size();
  if (kind != "cake") base.erase("cake");
  if (kind == "profile" || kind == "map") erase_saved_keys(base, SavedKey::background);
  Asked asked = ask(name, name_of(model), base);

  const auto sets = [&](std::string_view key) { return layers_->given(name, key).has_value(); };
  const ReductionNeeds& needs = asked.reduction.needs;
  const SavedProduct::Changes changes{
      .cuts_frames = part_.cuts_frames,
      .has_new_values = reads_new_values(needs.values),
      .has_new_monitor = reads_new_values(needs.monitors),
      .crops = sets("range") && !sets(kind == "cake" ? "cake" : "bins") && !sets("edges") && !sets("log_bins")};
  auto [product, source] = from_first_source(name, sources, asked, changes);
  if (changes.crops) product->describe_crop(asked.record);
  if (asked.keeps_background) keep_background(name, model, asked, *product);
  if (product->chooses_frames()) choosing_.insert(name);
  const bool subtracts_anew = asked.record.contains("background") && !asked.keeps_background;
  const bool reads_anew = reads_new_values(needs.values) || changes.has_new_monitor;
  if (source == &model && !subtracts_anew && !reads_anew &&
      without_image_paths(asked.record) == without_image_paths(model.record)) {
    product->keep_rows();
    if (name_of(model) == name) unchanged_.insert(name);
  }
  asked.reduction.product = std::move(product);
  asked.reduction.settings_json = control::json_text(asked.record);
  return std::move(asked.reduction);
}

void ResultReader::keep_background(const std::string& name, const SavedBins& model, Asked& asked,
                                   SavedProduct& product) {
  if (!same_divisors(asked.record, model.record) || reads_new_values(asked.reduction.needs.monitors)) {
    throw InputError(
        "reduction '{}': its saved background was normalized as the frames were then; name one that is "
        "normalized in the new way, or set background to none",
        name);
  }
  Measurement measurement = saved_background(entry_, model, part_.series);
  const double factor = constant_scale(asked.record) / constant_scale(model.record);
  rescale_background(measurement, factor, asked.record);
  const bool by_slices = !measurement.azimuth.empty();

  constexpr const char* key = "background_scale";
  const std::optional<SettingsTable> given = layers_->given(name, key);
  const SettingsTable top =
      given ? *given : SettingsTable::from_json({{key, model.record.value(key, nlohmann::json(1))}}, reduction_keys());
  const ReductionInputs no_inputs;
  RequestSettings shared{top, no_inputs};
  ProductSettings own(shared, "kept background");
  product.keep_background(Background::of(std::move(measurement), own), by_slices,
                          background_series_in(model.output, part_.series));
  asked.record[key] = own.record.at(key);

  ReductionNeeds& needs = asked.reduction.needs;
  needs.values.insert(needs.values.end(), own.needs.values.begin(), own.needs.values.end());
  const std::string text = saved_background_text(entry_, model.output.description.name);
  is_for_one_series_ = is_for_one_series_ || text.empty();
  // The saved text or output stays where it still gives this background.
  needs.background_text = factor == 1 ? text : own.needs.background_text;
  if (factor == 1) keeping_[name] = model.output.description.name;
}

Reduction ResultReader::measured_in_pattern(const std::string& name, const Asked& asked) {
  const std::string kind = asked.record.value("kind", "");
  if (!asked.record.contains("solid_angle")) {
    throw InputError("reduction '{}': the file does not have this {}, and only the raw frames can give it", name, kind);
  }
  add("radial");
  const auto radial = std::ranges::find(request_.reductions, "radial", &Reduction::name);
  const auto is_like_radial = [&] {
    nlohmann::json pattern = nlohmann::json::parse(radial->settings_json);
    nlohmann::json own = asked.record;
    for (const char* key : {"errors", "gain", "read_noise", "peak", "baseline_bins"}) {
      pattern.erase(key);
      own.erase(key);
    }
    using enum SavedKey;
    return same_settings(own, pattern, {"azimuth_range", "background"}) && !differing_key(own, pattern, pixels) &&
           !differing_key(own, pattern, scale) && !differing_key(own, pattern, sum);
  };
  if (radial == request_.reductions.end() || !is_like_radial()) {
    throw InputError(
        "reduction '{}': only the raw frames can give it bins of its own; name a saved pattern as its input", name);
  }
  nlohmann::json base{{"input", "radial"}};
  for (const char* key : {"kind", "unit", "peak"}) {
    if (asked.record.contains(key)) base[key] = asked.record.at(key);
  }
  // What its own table says of the pattern would be lost, and is refused as having no effect.
  Reduction reduction = ask(name, name, base, {"bins", "baseline_bins"}).reduction;
  if (job_.reported.insert("in radial " + name).second) {
    log::warning("'{}' is measured in the bins of 'radial', since only the raw frames can give it bins of its own",
                 name);
  }
  return reduction;
}

}  // namespace ringstream
