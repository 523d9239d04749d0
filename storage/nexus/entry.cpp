#include "storage/nexus/entry.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/dates.hpp"
#include "core/spot_arrays.hpp"
#include "reduce/geometry/units.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/write.hpp"
#include "storage/nexus/groups.hpp"
#include "storage/results/saved_weights.hpp"

namespace ringstream::nexus {
namespace {

// A pattern or cake once more, as GSAS-II needs it: along degrees of 2θ, and with zeros of no weight in its empty
// bins, since one NaN spoils a whole refinement. GSAS-II takes the last NXdata below a subentry, so this one is made
// after `data`, and a level further down, where other readers do not look.
constexpr const char* gsas_group_name = "gsas_ii";
/// Slices of 5°, as texture analysis uses. A finer cake is an image, and not for refinement.
constexpr std::size_t most_refined_slices = 72;

bool has_binned_intensity(const OutputDescription& output) {
  const Array* intensity = find_array(output.layout, "intensity");
  return intensity != nullptr && !is_per_spot(*intensity);
}

/// The frame numbers, and intensities that are all finite, with their errors.
std::vector<Array> weighted_rows(const Patterns& patterns) {
  Array intensity = *find_array(patterns, "intensity");
  const auto given = intensity.data.as<const float>();
  const Array* sigma = find_array(patterns, "sigma");
  const auto given_errors = sigma == nullptr ? std::span<const float>() : sigma->data.as<const float>();

  Array weights = intensity;
  weights.name = "sigma";
  const Buffer filled = Buffer::allocate(given.size_bytes());
  weights.data = Buffer::allocate(given.size_bytes());
  const auto values = filled.as<float>();
  const auto errors = weights.data.as<float>();
  for (std::size_t bin = 0; bin < given.size(); ++bin) {
    // The root is what GSAS-II assumes itself, but it would give an intensity of zero an infinite weight.
    const float error = sigma == nullptr ? std::sqrt(std::max(given[bin], 0.0F)) : given_errors[bin];
    values[bin] = std::isfinite(given[bin]) ? given[bin] : 0;
    errors[bin] = std::isfinite(given[bin]) && std::isfinite(error) ? error : 0;
  }
  intensity.data = filled;
  return {*find_array(patterns, "frame"), std::move(intensity), std::move(weights)};
}

/// Whether the series is short or slow. Nobody refines the frames of any other one by one, and its disk is busy.
bool is_cheap_to_copy(const OutputDescription& output, const SeriesStart& series) {
  constexpr double most_bytes = 100e6;
  constexpr double most_bytes_a_second = 2e6;
  const std::vector<std::size_t>& shape = find_array(output.layout, "intensity")->shape;
  const double row_bytes = std::accumulate(shape.begin() + 1, shape.end(), 2.0 * sizeof(float), std::multiplies());
  const double frame_time = series.header->frame_time.value_or(series.header->exposure.value_or(0));
  return (series.expected && static_cast<double>(*series.expected) * row_bytes <= most_bytes) ||
         row_bytes <= most_bytes_a_second * frame_time;
}

/// Nothing if the output gets no copy. The wavelength is in metres. `live_series` is null if the results can wait for
/// the disk.
std::optional<OutputDescription> describe_gsas_copy(const OutputDescription& output, std::optional<double> wavelength,
                                                    const SeriesStart* live_series) {
  if (!nxazint_definition(output.layout)) return std::nullopt;
  const Unit& unit = find_unit(output.layout.unit);
  const Array* azimuth = find_array(output.layout, "azimuth");
  if (unit.quantity != Quantity::two_theta && !wavelength) return std::nullopt;
  // Whoever asks for 2θ does diffraction. In q, a fine cake is too large to be copied just in case.
  if (unit.quantity != Quantity::two_theta && azimuth != nullptr && azimuth->shape.front() > most_refined_slices) {
    return std::nullopt;
  }
  if (live_series != nullptr && output.row_per_frame && !is_cheap_to_copy(output, *live_series)) return std::nullopt;

  Array radial = *find_array(output.layout, "radial");
  radial.unit = "2th_deg";
  std::vector<double> angles;
  for (const double position : radial.data.as<const double>()) {
    angles.push_back(convert_position(position, unit, find_unit(radial.unit), wavelength));
    if (!std::isfinite(angles.back())) return std::nullopt;
  }
  radial.data = Buffer::copy_of<double>(angles);

  OutputDescription copy{.layout = {.arrays = weighted_rows(output.layout)}, .row_per_frame = output.row_per_frame};
  copy.layout.arrays.push_back(std::move(radial));
  if (azimuth != nullptr) copy.layout.arrays.push_back(*azimuth);
  return copy;
}

}  // namespace

Entry::Entry(hdf5::Id file, const std::string& name, const FileNotes& notes, const SeriesStart& first_series,
             std::size_t chunk_rows)
    : group_(create_ordered_group(file, name, "NXentry")), frames_(group_, chunk_rows), live_(notes.live) {
  const std::optional<double> began = first_series.header->start_time;
  hdf5::write_text(group_, "start_time", began ? date_text(*began) : first_series.started);
  describe_measurement(group_, notes, *first_series.header);
}

void Entry::use_recipe(const std::shared_ptr<const SavedRecipe>& recipe, const SeriesStart& series,
                       StoredImages& images) {
  if (recipe_) return;
  recipe_ = recipe;
  describe_recipe(group_, *recipe, *series.header, images);
  add_gsas_outputs(live_ ? &series : nullptr);
  // Readers take the first subentries for the main ones, so patterns come before scalars.
  for (const bool is_reduction : {true, false}) {
    for (const OutputDescription& output : recipe->outputs) {
      if (has_binned_intensity(output) != is_reduction) continue;
      if (!outputs_.contains(output.name)) add_output(output, is_reduction);
      set_default_plot(output.name);
    }
  }
}

void Entry::add_gsas_outputs(const SeriesStart* live_series) {
  hdf5::Handle last;
  std::size_t subentries = 0;
  for (const OutputDescription& output : recipe_->outputs) {
    if (has_binned_intensity(output)) ++subentries;
    if (gsas_copies_.size() == 2) continue;
    if (const std::optional<OutputDescription> copy = describe_gsas_copy(output, recipe_->wavelength, live_series)) {
      last = add_output(output, true);
      gsas_copies_.try_emplace(output.name, create_ordered_group(last, gsas_group_name, "NXcollection"), *copy,
                               frames_);
    }
  }
  // A script is given the second subentry if there is one, and fails on a profile or a map.
  if (gsas_copies_.size() == 1 && subentries > 1) link_member(group_, output_group_name(gsas_group_name), last);
}

std::optional<std::string> Entry::add(const Patterns& patterns, Copies copies) {
  if (!outputs_.contains(patterns.name)) {
    add_output(describe_by_arrays(patterns), false);
    set_default_plot(patterns.name);
  }
  const auto copy = gsas_copies_.find(patterns.name);
  // Whatever cannot be saved in the copy is reported for the output itself.
  if (copies == Copies::written && copy != gsas_copies_.end()) copy->second.add({.arrays = weighted_rows(patterns)});
  return outputs_.at(patterns.name).add(patterns);
}

void Entry::flush() {
  for (auto& [name, output] : outputs_) output.flush();
  for (auto& [name, copy] : gsas_copies_) copy.flush();
  frames_.flush();
}

void Entry::save_bin_weights() {
  for (const auto& [group, weights] : std::exchange(awaiting_weights_, {})) write_bin_weights(group, *weights());
}

void Entry::finish() {
  flush();
  save_bin_weights();
  hdf5::write_text(group_, "end_time", utc_now_text());
}

hdf5::Handle Entry::add_output(const OutputDescription& description, bool is_reduction) {
  const std::string& name = new_groups_.emplace_back(output_group_name(description.name));
  hdf5::Handle group = create_ordered_group(group_, name, is_reduction ? "NXsubentry" : "NXprocess");
  hdf5::set_text_attribute(group, "default", "data");
  if (is_reduction) {
    describe_reduction(group_, group, description);
  } else if (!description.settings_json.empty()) {
    hdf5::write_text(group, "settings", description.settings_json);
  }
  const bool has_monitors = is_reduction && description.row_per_frame && !description.monitors.empty();
  const bool has_formula = has_monitors && find_array(description.layout, "monitor") != nullptr;
  if (has_monitors && !has_formula) add_monitors(group, description.monitors);

  if (description.bin_weights) awaiting_weights_.emplace_back(hdf5::try_open(group_, name), description.bin_weights);
  const OutputData& data = outputs_.try_emplace(description.name, group, description, frames_).first->second;
  if (has_formula) {
    const hdf5::Handle monitor = create_ordered_group(group, "monitor", "NXmonitor");
    hdf5::write_text(monitor, "name", description.monitors.front());
    link_member(monitor, "data", hdf5::try_open(data.group(), "monitor"));
  }
  return group;
}

void Entry::add_monitors(hdf5::Id subentry, const std::vector<std::string>& names) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    const hdf5::Handle monitor =
        create_ordered_group(subentry, index == 0 ? "monitor" : fmt::format("monitor_{}", index + 1), "NXmonitor");
    hdf5::write_text(monitor, "name", names[index]);
    link_member(monitor, "data", frames_.value_column(names[index]).dataset());
  }
}

void Entry::set_default_plot(const std::string& output) {
  if (has_member(group_, "data")) return;
  link_member(group_, "data", outputs_.at(output).group());
  hdf5::set_text_attribute(group_, "default", "data");
}

std::string Entry::output_group_name(const std::string& output) const {
  // The first two come later, and a `definition` would make readers overlook the subentries.
  std::string name = member_name(output);
  while (name == "data" || name == "end_time" || name == "definition" || has_member(group_, name)) name += '_';
  return name;
}

}  // namespace ringstream::nexus
