#include "storage/nexus/entry.hpp"

#include "storage/hdf5/write.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {

Entry::Entry(hdf5::Id file, const std::string& name, const FileNotes& notes, const SeriesStart& first_series,
             std::size_t chunk_rows)
    : group_(create_ordered_group(file, name, "NXentry")), frames_(group_, chunk_rows), live_(notes.live) {
  hdf5::write_text(group_, "start_time", first_series.started);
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
      if ((find_array(output.layout, "intensity") != nullptr) != is_reduction) continue;
      if (!outputs_.contains(output.name)) add_output(output, is_reduction);
      set_default_plot(output.name);
    }
  }
}

void Entry::add_gsas_outputs(const SeriesStart* live_series) {
  hdf5::Handle last;
  std::size_t subentries = 0;
  for (const OutputDescription& output : recipe_->outputs) {
    if (find_array(output.layout, "intensity") != nullptr) ++subentries;
    if (gsas_copies_.size() == 2) continue;
    if (const std::optional<OutputDescription> copy = GsasCopy::describe(output, recipe_->wavelength, live_series)) {
      last = add_output(output, true);
      gsas_copies_.try_emplace(output.name, last, *copy, frames_);
    }
  }
  // A script is given the second subentry if there is one, and fails on a profile or a map.
  if (gsas_copies_.size() == 1 && subentries > 1) link_member(group_, output_group_name(GsasCopy::group_name), last);
}

std::optional<std::string> Entry::add(const Patterns& patterns, Copies copies) {
  if (!outputs_.contains(patterns.name)) {
    add_output(describe_by_arrays(patterns), false);
    set_default_plot(patterns.name);
  }
  const auto copy = gsas_copies_.find(patterns.name);
  if (copies == Copies::written && copy != gsas_copies_.end()) copy->second.add(patterns);
  return outputs_.at(patterns.name).add(patterns);
}

void Entry::flush() {
  for (auto& [name, output] : outputs_) output.flush();
  for (auto& [name, copy] : gsas_copies_) copy.flush();
  frames_.flush();
}

void Entry::finish() {
  flush();
  hdf5::write_text(group_, "end_time", utc_now_text());
}

hdf5::Handle Entry::add_output(const OutputDescription& description, bool is_reduction) {
  hdf5::Handle group =
      create_ordered_group(group_, output_group_name(description.name), is_reduction ? "NXsubentry" : "NXprocess");
  hdf5::set_text_attribute(group, "default", "data");
  if (is_reduction) {
    describe_reduction(group_, group, description);
  } else if (!description.settings_json.empty()) {
    hdf5::write_text(group, "settings", description.settings_json);
  }
  if (is_reduction && description.row_per_frame) add_monitors(group, description.monitors);

  outputs_.try_emplace(description.name, group, description, frames_);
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
