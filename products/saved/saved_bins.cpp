#include "products/saved/saved_bins.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/text_file.hpp"
#include "products/products.hpp"
#include "products/saved/saved_keys.hpp"
#include "reduce/geometry/units.hpp"
#include "reduce/recipe/request.hpp"
#include "storage/results/saved_weights.hpp"

namespace ringstream {
namespace {

std::vector<double> numbers_in_axis(const Array& array) {
  const std::span<const double> numbers = array.data.as<const double>();
  return {numbers.begin(), numbers.end()};
}

std::optional<Axis> described_axis(const OutputDescription& output, bool is_radial) {
  const Array* centres = find_array(output.layout, is_radial ? "radial" : "azimuth");
  if (centres == nullptr) centres = find_array(output.layout, is_radial ? "qip" : "qoop");
  const std::optional<Array>& edges = is_radial ? output.radial_edges : output.azimuth_edges;
  if (centres == nullptr || centres->per_frame() || !edges) return std::nullopt;
  return Axis{.unit = centres->unit, .centres = numbers_in_axis(*centres), .edges = numbers_in_axis(*edges)};
}

bool is_the_saved_axis(const std::optional<Axis>& saved, const std::optional<Axis>& rebuilt) {
  if (!saved) return true;
  const double slack = 1e-6 * std::abs(saved->edges.back() - saved->edges.front());
  const auto close = [slack](double one, double other) { return std::abs(one - other) <= slack; };
  return rebuilt && std::ranges::equal(saved->edges, rebuilt->edges, close);
}

template <typename T>
std::optional<Image<double>> widened_image(const std::shared_ptr<const Image<T>>& image) {
  if (!image) return std::nullopt;
  Image<double> wide(image->shape);
  std::ranges::copy(image->values, wide.values.begin());
  return wide;
}

/// A spline or a detector file is looked for beside the calibration, so that is named if it is still as it was.
void give_saved_calibration(const ResultEntry& entry, const nlohmann::json& saved, nlohmann::json& settings,
                            ReductionInputs& inputs) {
  std::error_code ignored;
  const std::string path = saved.value("poni", "");
  if (!saved_detector_files(entry).empty() && std::filesystem::is_regular_file(path, ignored) &&
      read_text_file(path) == entry.poni_text) {
    settings["poni"] = path;
  } else {
    inputs.poni_text = entry.poni_text;
  }
}

bool is_on_goniometer(const ResultEntry& entry) { return entry.poni_text.find("trans_function") != std::string::npos; }

/// The one that has that run, or else the first with results.
std::optional<ResultEntry> entry_of_detector(const ResultFile& file, const std::string& detector,
                                             const std::string& run) {
  std::optional<ResultEntry> first;
  for (std::size_t index = 0; index < file.entries().size(); ++index) {
    if (file.entries()[index].detector != detector) continue;
    ResultEntry entry = file.open(index);
    if (entry.settings_json.empty()) continue;
    if (std::ranges::any_of(entry.series, [&](const SavedSeries& one) { return one.start.id.run == run; }))
      return entry;
    if (!first) first = std::move(entry);
  }
  return first;
}

}  // namespace

nlohmann::json saved_settings(const std::string& text, const std::string& where) {
  nlohmann::json settings = nlohmann::json::parse(text.empty() ? "{}" : text, nullptr, false);
  if (!settings.is_object()) throw InputError("the settings of {} are damaged; expected a JSON object", where);
  return settings;
}

std::string reduction_of_output(const ResultEntry& entry, const std::string& output) {
  const std::string ending = "_" + entry.notes.detector;
  if (entry.notes.detector.empty() || !output.ends_with(ending)) return output;
  const nlohmann::json tables = saved_settings(entry.settings_json, entry.name).value("reductions", nlohmann::json());
  return tables.contains(output) ? output : output.substr(0, output.size() - ending.size());
}

std::vector<DetectorFile> saved_detector_files(const ResultEntry& entry) {
  std::vector<DetectorFile> files;
  for (const std::string role : {"spline", "detector_file", "x_offsets", "y_offsets"}) {
    const auto text = [&](const char* name) { return entry.text(fmt::format("provenance/{}/{}", role, name)); };
    DetectorFile file{.role = role, .path = text("file_name"), .sha256 = text("checksum"), .text = text("data")};
    if (!file.sha256.empty()) files.push_back(std::move(file));
  }
  return files;
}

struct SavedBins::Rebuilt {
  BinWeights weights;
  OutputDescription description;
  std::shared_ptr<const Geometry> geometry;
};

bool SavedBins::has_bins(const SavedOutput& output) {
  const OutputDescription& saved = output.description;
  const Array* intensity = find_array(saved.layout, "intensity");
  return intensity != nullptr && intensity->type == DataType::float32 &&
         is_binned_kind(saved_settings(saved.settings_json, saved.name).value("kind", ""));
}

SavedBins::SavedBins(const ResultFile& file, const ResultEntry& entry, const SavedOutput& saved)
    : output(saved),
      record(saved_settings(saved.description.settings_json, saved.description.name)),
      radial(described_axis(saved.description, true)),
      azimuthal(described_axis(saved.description, false)),
      wavelength(entry.wavelength),
      file_(file),
      entry_(entry),
      stored_(read_bin_weights(saved)) {
  const Array* axis = find_array(saved.description.layout, "radial");
  has_own_axes = axis != nullptr && axis->per_frame();
  const nlohmann::json all = saved_settings(entry.settings_json, entry.name);
  const auto follows = [](const nlohmann::json& own) {
    return own.contains("energy_from") || own.contains("wavelength_from");
  };
  const auto has_poses = [&](const nlohmann::json& own) {
    return own.contains("goniometer") || (follows(own) && own.value("common_axis", false));
  };
  moves = has_poses(all);
  for (const nlohmann::json& member : record.value("detectors", nlohmann::json::array())) {
    moves = moves || has_poses(all.at("detectors").at(member.get<std::string>()));
  }
  was_aligned = is_sum() && follows(all) && !moves && radial && needs_wavelength(find_unit(radial->unit).quantity);
  if (has_own_axes) {
    Rebuilt nominal = rebuild(entry, reduction_of_output(entry, saved.description.name), record);
    radial = described_axis(nominal.description, true);
    wavelength = nominal.geometry->wavelength;
    rebuilt_ = std::make_shared<const BinWeights>(std::move(nominal.weights));
  }
  const std::vector<std::size_t>& shape = find_array(saved.description.layout, "intensity")->shape;
  std::vector<std::size_t> expected{0};
  for (const std::optional<Axis>* one : {&azimuthal, &radial}) {
    if (!*one) continue;
    expected.push_back((*one)->centres.size());
    if (std::ranges::adjacent_find((*one)->edges, std::not_fn(std::less{})) != (*one)->edges.end()) expected.clear();
  }
  if (shape != expected) throw InputError("'{}' is damaged: its axes do not fit its intensity", saved.description.name);
}

std::size_t SavedBins::count() const {
  return (radial ? radial->centres.size() : 1) * (azimuthal ? azimuthal->centres.size() : 1);
}

std::shared_ptr<const BinWeights> SavedBins::weights() const {
  if (stored_) return stored_;
  if (rebuilt_) return rebuilt_;
  if (moves) throw InputError("each frame of '{}' has the pixels of its own pose in its bins", output.description.name);
  try {
    if (record.contains("detectors")) return rebuilt_ = std::make_shared<const BinWeights>(rebuild_merged());
    return rebuilt_ = std::make_shared<const BinWeights>(
               rebuild(entry_, reduction_of_output(entry_, output.description.name), record).weights);
  } catch (const InputError& error) {
    throw InputError("the file lacks the weights of the bins of '{}', and they cannot be rebuilt: {}",
                     output.description.name, error.what());
  }
}

std::shared_ptr<const BinWeights> SavedBins::weights_with_moments() const {
  if (moves || record.contains("detectors")) return nullptr;
  try {
    BinWeights found = rebuild(entry_, reduction_of_output(entry_, output.description.name), record, true).weights;
    // A result that was rebinned across its old edges has other pixels in its bins.
    const auto close = [](double one, double other) { return std::abs(one - other) <= 1e-3 * std::max(one, 1.0); };
    if (stored_ && !std::ranges::equal(stored_->pixels, found.pixels, close)) return nullptr;
    return std::make_shared<const BinWeights>(std::move(found));
  } catch (const InputError&) {
    return nullptr;
  }
}

std::shared_ptr<const BinWeights> SavedBins::weights_at_rest() const {
  try {
    if (record.contains("detectors")) return std::make_shared<const BinWeights>(rebuild_merged());
    if (is_on_goniometer(entry_)) return nullptr;
    return std::make_shared<const BinWeights>(
        rebuild(entry_, reduction_of_output(entry_, output.description.name), record).weights);
  } catch (const InputError&) {
    return nullptr;
  }
}

std::optional<MovingPixels> SavedBins::moving_pixels() const {
  const auto of_entry = [](const ResultEntry& entry) -> std::optional<MovingPixels> {
    if (!is_on_goniometer(entry)) return std::nullopt;
    try {
      Motion motion;
      const Geometry geometry = parse_goniometer(entry.poni_text, entry.name, nullptr, motion);
      return MovingPixels::of(geometry, &motion);
    } catch (const InputError&) {
      // It names a spline or a detector file.
      return std::nullopt;
    }
  };
  if (!record.contains("detectors")) return of_entry(entry_);
  for (const nlohmann::json& member : record.at("detectors")) {
    const auto own = entry_of_detector(file_, member.get<std::string>(), entry_.series.front().start.id.run);
    if (own && is_on_goniometer(*own)) return of_entry(*own);
  }
  return std::nullopt;
}

SavedBins::Rebuilt SavedBins::rebuild(const ResultEntry& entry, const std::string& reduction, nlohmann::json table,
                                      bool with_moments) const {
  const nlohmann::json saved = saved_settings(entry.settings_json, entry.name);
  const std::string channel = table.value("channel", "");
  std::shared_ptr<const Mask> applied = entry.image<std::uint8_t>("applied_mask_" + channel);
  if (!applied) applied = entry.image<std::uint8_t>("applied_mask");
  if (!applied || entry.poni_text.empty()) throw InputError("it has no calibration and mask");

  const std::string inputs_path = "inputs/" + reduction;
  ReductionInputs inputs{.mask = widened_image(entry.image<std::uint8_t>("mask")),
                         .flat = widened_image(entry.image<float>(inputs_path + "/flat")),
                         .dark = widened_image(entry.image<float>(inputs_path + "/dark"))};
  nlohmann::json settings{{"radial", false}, {"poni_settings", false}, {"flip", saved.value("flip", "none")}};
  if (entry.wavelength && !has_own_axes) settings["trust"] = "header_wavelength";
  give_saved_calibration(entry, saved, settings, inputs);
  nlohmann::json& own = settings["reductions"]["saved"] = nlohmann::json::object();
  for (const auto& [key, value] : table.items()) {
    const SavedKey use = use_of_saved_key(key);
    const bool is_given = key == "flat" || key == "dark" || key == "channel" || key == "detectors";
    const bool is_by_frame = key == "plate_transmission" && value.is_string();
    if ((use == SavedKey::pixels || use == SavedKey::axes || key == "normalization") && !is_given && !is_by_frame) {
      own[key] = value;
    }
  }

  SeriesHeader header = *entry.series.front().start.header;
  header.wavelength = entry.wavelength;
  header.channels = {{.mask = applied}};
  ThreadPool pool(0);
  const std::shared_ptr<const Recipe> recipe =
      compile_recipe(read_reduction_request(SettingsTable::from_json(settings, reduction_keys()), inputs), header,
                     applied->shape, pool);
  const Provenance& provenance = recipe->provenance();
  for (const DetectorFile& file : saved_detector_files(entry)) {
    if (std::ranges::count(provenance.geometry->detector.files, file.sha256, &DetectorFile::sha256) > 0) continue;
    throw InputError("{} has changed since", file.path);
  }
  const OutputDescription& description = recipe->outputs().front();
  check_axes(description);
  const Plan& plan = *recipe->plans().front().plan;
  BinWeights weights = weights_of_bins(plan, description.integration.value());
  if (with_moments) {
    PixelMap map(*provenance.geometry, plan.shape, plan.rows_reversed, pool);
    add_moments_of_q(plan, *description.integration, map.centres("q_nm^-1"), weights);
  }
  return {std::move(weights), description, provenance.geometry};
}

void SavedBins::check_axes(const OutputDescription& rebuilt) const {
  if (is_the_saved_axis(radial, described_axis(rebuilt, true)) &&
      is_the_saved_axis(azimuthal, described_axis(rebuilt, false))) {
    return;
  }
  throw InputError("its saved settings give other bins than it has");
}

BinWeights SavedBins::rebuild_merged() const {
  const std::string& run = entry_.series.front().start.id.run;
  BinWeights all;
  for (const nlohmann::json& member : record.at("detectors")) {
    const std::optional<ResultEntry> own = entry_of_detector(file_, member.get<std::string>(), run);
    // A detector without frames has no share in the result.
    if (!own || is_on_goniometer(*own)) continue;
    const nlohmann::json tables =
        saved_settings(own->settings_json, own->name).value("reductions", nlohmann::json::object());
    // One that was made from another merged result has that one's shares.
    std::string name = output.description.name;
    for (const auto& [share, unused] : tables.items()) {
      if (!tables.contains(name) && entry_.find(share) != nullptr) name = share;
    }
    if (!tables.contains(name)) throw InputError("detector '{}' has no settings for it", own->notes.detector);
    nlohmann::json table = tables.at(name);
    std::erase_if(table.get_ref<nlohmann::json::object_t&>(),
                  [](const auto& item) { return use_of_saved_key(item.first) == SavedKey::axes; });
    for (const auto& [key, value] : record.items()) {
      if (use_of_saved_key(key) == SavedKey::axes || key == "solid_angle" || key == "split") table[key] = value;
    }
    const Rebuilt share = rebuild(*own, name, table);
    const Geometry& geometry = *share.geometry;
    const double steradians =
        geometry.detector.pixel_height * geometry.detector.pixel_width / (geometry.distance * geometry.distance);
    all.add(share.weights, record.value("solid_angle", true) ? steradians : 1);
  }
  if (all.weight.empty()) throw InputError("its detectors have no entries");
  return all;
}

}  // namespace ringstream
