#include "products/saved/result_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/log.hpp"
#include "products/normalizing/absolute_scale.hpp"
#include "products/saved/same_calibration.hpp"
#include "products/saved/saved_keys.hpp"
#include "products/settings/files.hpp"
#include "settings/merge_patch.hpp"
#include "storage/results/saved_maps.hpp"

namespace ringstream {
namespace {

/// One that another product brings with it, and that no settings ask for.
bool is_companion(const OutputDescription& output, const nlohmann::json& record) {
  if (record.empty())
    return output.name.ends_with(used_background_ending) && find_array(output.layout, "background_series");
  return std::ranges::count(product_kinds(), record.value("kind", ""), &ProductKind::name) == 0;
}

}  // namespace

ResultReader::ResultReader(const ResultFile& file, const ResultEntry& entry, const std::deque<SavedBins>& bins,
                           SavedFeed& feed, ResultRecipe::Part part, ResultJob& job)
    : entry_(entry),
      bins_(bins),
      feed_(feed),
      part_(part),
      job_(job),
      user_(settings_for_entry(job.settings, file, entry)) {
  for (const SavedOutput& output : entry.outputs) {
    const nlohmann::json record = saved_settings(output.description.settings_json, output.description.name);
    const std::string name = reduction_of_output(entry, output.description.name);
    outputs_[name] = &output;
    if (!is_companion(output.description, record)) records_[name] = record;
  }
  layers_.emplace(user_, records_, saved_settings(entry.settings_json, entry.name));
}

ReductionRequest ResultReader::read() {
  // No frame came.
  if (entry_.settings_json.empty()) return {};
  check_same_calibration(user_, entry_);
  check_same_shares(job_.settings, entry_);
  nlohmann::json all = saved_settings(entry_.settings_json, entry_.name);
  const bool is_merged = all.contains("detectors");
  request_.detector = entry_.notes.detector;
  names_ = layers_->names();
  for (const std::string& name : names_) add(name);
  for (const Reduction& reduction : request_.reductions) {
    if (!copies_.contains(reduction.name)) make_inputs_anew(reduction);
  }
  if (request_.reductions.empty() && request_.detector.empty() && !is_merged) {
    throw InputError("there is nothing to compute: all of its results are switched off");
  }
  std::ranges::sort(request_.reductions, {}, [](const Reduction& one) {
    return std::tuple(one.name != "radial", one.name != "cake", std::string_view(one.name));
  });
  if (!is_merged && job_.reported.insert(request_.detector).second) {
    const ReductionInputs no_inputs;
    report_unused_top_keys({.top = user_, .inputs = no_inputs, .used = used_keys_});
    if (request_.detector.empty()) report_unused_choice(user_, {&request_});
  }

  // A detector's share in a merged reduction has settings and no output.
  for (const auto& [name, record] : records_.items()) {
    if (all.contains("reductions")) all["reductions"].erase(name);
  }
  all["radial"] = !is_merged && std::ranges::count(names_, "radial") > 0;
  for (const Reduction& one : request_.reductions) {
    if (!one.is_operator()) all["reductions"][one.name] = nlohmann::json::parse(one.settings_json);
  }
  request_.settings_json = control::json_text(all);
  add_companions();
  return std::move(request_);
}

void ResultReader::add(const std::string& name) {
  if (std::ranges::count(names_, name) == 0 || !begun_.insert(name).second) return;
  const std::string kind = layers_->kind_of(name);
  if (outputs_.contains(name) && !has_rows_to_copy(name) && !layers_->is_named(name) && lacks_input(name)) {
    if (job_.reported.insert("left out " + name).second) {
      log::warning("'{}' is left out, since it is made anew from its input, which is switched off", name);
    }
    return;
  }
  Reduction reduction = is_binned_kind(kind) ? binned(name, kind) : other_kind(name, kind);
  if (outputs_.contains(name)) {
    reduction.output = outputs_.at(name)->description.name;
  } else if (!request_.detector.empty()) {
    // What names its detector in its input exists only once.
    const std::string input = input_of_table(job_.settings.table("reductions").table(name).json());
    const auto read = std::ranges::find(request_.reductions, input, &Reduction::name);
    const bool is_only_here =
        input.ends_with("_" + request_.detector) || (read != request_.reductions.end() && read->output_name() == input);
    if (!is_only_here) reduction.output = name + "_" + request_.detector;
  }
  request_.reductions.push_back(std::move(reduction));
}

std::string ResultReader::name_of(const SavedBins& saved) const {
  return reduction_of_output(entry_, saved.output.description.name);
}

std::shared_ptr<const Image<float>> ResultReader::saved_image(const std::string& reduction,
                                                              const std::string& key) const {
  const auto [image, is_new] = images_.try_emplace(fmt::format("inputs/{}/{}", reduction, key));
  if (!is_new) return image->second;
  image->second = entry_.image<float>(image->first);
  // Equal ones are then saved once.
  for (const auto& [name, other] : images_) {
    if (is_same_saved_image(other, image->second)) image->second = other;
  }
  return image->second;
}

bool ResultReader::reads_new_values(const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return job_.new_values.contains(name); });
}

bool ResultReader::keeps_absolute_scale(const std::string& name, const nlohmann::json& saved) const {
  const std::optional<SettingsTable> scale = layers_->given(name, "absolute_scale");
  const std::optional<SettingsTable> standard = layers_->given(name, "standard");
  const std::string text = scale ? scale->text("absolute_scale").value_or("") : "";
  if (text != "water" && text != "glassy_carbon") return false;
  // Each detector of a merged result has had a factor of its own.
  if (saved.contains("detectors")) {
    const auto is_absolute = [&](const SavedBins& one) {
      return find_array(one.output.description.layout, "intensity")->unit == absolute_intensity_unit;
    };
    if (std::ranges::any_of(bins_, is_absolute)) return true;
    scale->refuse("absolute_scale", "a number for a merged result, since each detector takes its own standard");
  }
  const std::string origin = saved.value("absolute_scale_origin", "");
  return standard && std::ranges::all_of(standard->texts("standard"), [&](const std::filesystem::path& path) {
           std::error_code ignored;
           return !std::filesystem::exists(path, ignored) && origin.find(path.filename().string()) != std::string::npos;
         });
}

std::set<std::string> ResultReader::keys_that_stay(const std::string& name, const nlohmann::json& saved) const {
  std::set<std::string> stay{"detectors"};
  for (const char* key : {"flat", "dark", "background"}) {
    const std::optional<SettingsTable> table = layers_->given(name, key);
    // The series before the file's first is gone too.
    const bool is_last = table && saved.value(key, nlohmann::json()) == last_series_word &&
                         table->texts(key) == std::vector{std::string(last_series_word)};
    if (!table || is_last || names_what_is_gone(*table, key, saved)) stay.insert(key);
  }
  if (stay.contains("background") && saved.contains("background")) {
    for (const SettingKey& key : background_keys()) stay.emplace(key.name);
  }
  if (!keeps_absolute_scale(name, saved)) return stay;
  for (const SettingKey& key : absolute_scale_keys()) {
    if (key.name != "thickness") stay.emplace(key.name);
  }
  return stay;
}

Reduction ResultReader::read_layered(const std::string& name, const std::string& model, const nlohmann::json& saved,
                                     const std::set<std::string>& dropped) {
  nlohmann::json base = without_image_paths(saved);
  erase_saved_keys(base, SavedKey::background);
  base.erase("detectors");
  if (saved.contains("labels")) base["labels"] = saved.at("labels");
  SavedLayers::Layered layered = layers_->over(name, std::move(base), dropped);
  ReductionInputs inputs = job_.inputs;
  inputs.detector = request_.detector;
  RequestSettings shared{layered.top, inputs, saved.contains("detectors") ? nullptr : &layered.top};
  nlohmann::json tables = layered.top.json().at("reductions");
  for (const char* key : {"absolute_scale", "absolute_scale_error", "absolute_scale_origin"}) {
    if (dropped.contains(key) && saved.contains(key)) tables[name][key] = saved.at(key);
  }
  for (const char* key : {"flat", "dark"}) {
    if (!dropped.contains(key) || !saved.contains(key)) continue;
    // The file has the image itself, unless it is switched off or is each detector's own.
    const std::shared_ptr<const Image<float>> image = saved_image(model, key);
    if (image || saved.at(key) == false) tables[name][key] = saved.at(key);
    if (!image) continue;
    const std::vector<std::string> locations =
        SettingsTable::from_json({{key, saved.at(key)}}, reduction_keys()).texts(key);
    shared.images[fmt::format("{}:{}", key, fmt::join(locations, " with "))] = image;
  }
  layered.top = layered.top.with("reductions", tables);

  const std::string settings = request_.detector + "/" + name + control::json_text(layered.top.json());
  if (const auto known = job_.known.find(settings); known != job_.known.end()) return known->second;
  ProductSettings own(shared, name);
  for (const std::string& key : layered.saved_keys) own.find(key);
  std::vector<Reduction> read;
  add_reduction(own, read);
  used_keys_.merge(shared.used);
  return job_.known.emplace(settings, std::move(read.front())).first->second;
}

ResultReader::Asked ResultReader::ask(const std::string& name, const std::string& model, const nlohmann::json& saved,
                                      std::set<std::string> dropped) {
  dropped.merge(keys_that_stay(name, saved));
  used_keys_.insert(dropped.begin(), dropped.end());
  Asked asked{.reduction = read_layered(name, model, saved, dropped),
              .keeps_background = saved.contains("background") && dropped.contains("background")};
  asked.record = nlohmann::json::parse(asked.reduction.settings_json);
  if (dropped.contains("flat")) asked.reduction.needs.flat.image = saved_image(model, "flat");
  if (dropped.contains("dark")) asked.reduction.needs.dark.image = saved_image(model, "dark");
  if (saved.contains("detectors")) asked.record["detectors"] = saved.at("detectors");
  if (const std::optional<SettingsTable> table = layers_->given(name, "detectors");
      table && nlohmann::json(table->texts("detectors")) != saved.value("detectors", nlohmann::json())) {
    table->refuse("detectors", "those that a saved result has merged; only the raw frames can be merged anew");
  }
  for (const SettingKey& key : background_keys()) {
    if (asked.keeps_background && saved.contains(key.name)) asked.record[key.name] = saved.at(key.name);
  }
  return asked;
}

bool ResultReader::has_rows_to_copy(const std::string& name) const {
  const SavedOutput& output = *outputs_.at(name);
  return find_array(output.description.layout, "frame") != nullptr && saved_map_count(output) == 0;
}

bool ResultReader::lacks_input(const std::string& name) const {
  const std::string input = input_of_table(records_.value(name, nlohmann::json::object()));
  return !input.empty() && std::ranges::count(names_, input) == 0;
}

void ResultReader::make_inputs_anew(const Reduction& reader) {
  std::vector<std::string> inputs = reader.needs.products;
  while (!inputs.empty()) {
    auto copy = copies_.extract(inputs.back());
    inputs.pop_back();
    if (copy.empty()) continue;
    Reduction& input = *std::ranges::find(request_.reductions, copy.key(), &Reduction::name);
    copy.mapped().output = input.output;
    input = std::move(copy.mapped());
    choosing_.insert(input.name);
    std::ranges::copy(input.needs.products, std::back_inserter(inputs));
  }
}

Reduction ResultReader::copied(const std::string& name) {
  const SavedOutput& output = *outputs_.at(name);
  if (part_.cuts_frames && !output.description.row_per_frame && records_.contains(name)) {
    throw InputError("'{}' is a sum that cannot be made again, so it cannot be cut to a range of frames", name);
  }
  unchanged_.insert(name);
  keeping_[name] = output.description.name;
  const nlohmann::json record = saved_settings(output.description.settings_json, name);
  return {.name = name,
          .channel = record.value("channel", ""),
          .product = std::make_shared<const CopiedProduct>(output, feed_),
          .needs = {.pixels = false,
                    .flat = {.image = saved_image(name, "flat")},
                    .dark = {.image = saved_image(name, "dark")},
                    .labels = {.image = entry_.image<std::uint32_t>("inputs/" + name + "/labels")},
                    .background_text = saved_background_text(entry_, output.description.name)},
          .settings_json = output.description.settings_json,
          .output = output.description.name};
}

Reduction ResultReader::other_kind(const std::string& name, const std::string& kind) {
  const bool is_saved = records_.contains(name) && records_.at(name).value("kind", "") == kind;
  const nlohmann::json saved = is_saved ? records_.at(name) : nlohmann::json::object();
  const auto is_unchanged = [&](const std::string& input) {
    add(input);
    return unchanged_.contains(input);
  };
  if (is_saved && !layers_->is_named(name) && (saved.empty() || lacks_input(name) || saved.contains("labels"))) {
    return copied(name);
  }
  // A peak that has lost its own bins to an earlier run may still have them in the settings.
  const bool has_lost_bins = saved.contains("peak") && saved.contains("input") && !layers_->given(name, "input");
  Asked asked =
      ask(name, name, saved, has_lost_bins ? std::set<std::string>{"bins", "baseline_bins"} : std::set<std::string>());
  const ReductionNeeds& needs = asked.reduction.needs;
  const bool is_same = is_saved && without_image_paths(asked.record) == without_image_paths(saved) &&
                       !reads_new_values(needs.values) && !reads_new_values(needs.monitors);
  if (needs.pixels) {
    const bool subtracts_anew =
        saved.contains("background") && !asked.keeps_background &&
        needs.background_text != saved_background_text(entry_, outputs_.at(name)->description.name);
    const bool has_same_images =
        is_same_saved_image(needs.flat.image, saved_image(name, "flat")) &&
        is_same_saved_image(needs.dark.image, saved_image(name, "dark")) &&
        is_same_saved_image(needs.labels.image, entry_.image<std::uint32_t>("inputs/" + name + "/labels"));
    const bool rescales_background = asked.keeps_background && layers_->given(name, "background_scale");
    if (is_same && has_same_images && !subtracts_anew && !rescales_background) return copied(name);
    return measured_in_pattern(name, asked);
  }
  const bool is_of_frames = is_saved && outputs_.at(name)->description.row_per_frame;
  const bool stays = is_of_frames || (!part_.cuts_frames && job_.new_values.empty());
  if (std::ranges::count_if(needs.products, is_unchanged) == std::ssize(needs.products) && is_same && stays &&
      has_rows_to_copy(name)) {
    copies_.emplace(name, std::move(asked.reduction));
    return copied(name);
  }
  choosing_.insert(name);
  return std::move(asked.reduction);
}

void ResultReader::add_companions() {
  const std::size_t asked_for = request_.reductions.size();
  add_selections(request_);
  // Where no frame is chosen anew, the saved account holds.
  const auto is_not_chosen = [&](const Reduction& one) { return !choosing_.contains(one.needs.products.front()); };
  const auto added = request_.reductions.begin() + static_cast<std::ptrdiff_t>(asked_for);
  request_.reductions.erase(std::remove_if(added, request_.reductions.end(), is_not_chosen), request_.reductions.end());
  for (std::size_t index = 0; index < asked_for; ++index) {
    const std::string name = request_.reductions[index].name;
    const std::string output = request_.reductions[index].output_name();
    const auto carry = [&](const std::string& of, std::string_view ending) {
      const std::string saved = of + std::string(ending);
      if (!outputs_.contains(saved) || records_.contains(saved)) return;
      Reduction& companion = request_.reductions.emplace_back(copied(saved));
      companion.name = companion.output = output + std::string(ending);
    };
    if (!choosing_.contains(name)) carry(output, "_selection");
    if (keeping_.contains(name)) carry(keeping_.at(name), used_background_ending);
  }
}

}  // namespace ringstream
