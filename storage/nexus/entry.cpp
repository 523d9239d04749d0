#include "storage/nexus/entry.hpp"

#include <algorithm>

#include "storage/hdf5/write.hpp"
#include "storage/nexus/description.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {
namespace {

std::size_t entry_chunk_rows(const FileNotes& notes, const SeriesStart& start) {
  constexpr std::uint64_t fewest = 8;
  constexpr std::uint64_t most = 2048;
  return notes.one_series && start.expected ? std::clamp(*start.expected, fewest, most) : most;
}

}  // namespace

Entry::Entry(hdf5::Id file, const std::string& name, const FileNotes& notes, const SeriesStart& first_series)
    : group_(create_ordered_group(file, name, "NXentry")), frames_(group_, entry_chunk_rows(notes, first_series)) {
  hdf5::write_text(group_, "start_time", first_series.started);
  describe_measurement(group_, notes, *first_series.header);
}

void Entry::use_recipe(const std::shared_ptr<const SavedRecipe>& recipe, const SeriesHeader& header) {
  if (recipe_) return;
  recipe_ = recipe;
  describe_recipe(group_, *recipe, header);
  // Readers take the first subentries for the main ones, so patterns come before scalars.
  for (const bool is_reduction : {true, false}) {
    for (const OutputDescription& output : recipe->outputs) {
      if ((find_array(output.layout, "intensity") != nullptr) == is_reduction) add_output(output, is_reduction);
    }
  }
}

std::optional<std::string> Entry::add(const Patterns& patterns) {
  if (const auto found = outputs_.find(patterns.name); found != outputs_.end()) return found->second.add(patterns);
  // An operator's output, which no recipe describes.
  return add_output({.name = patterns.name, .layout = patterns}, false).add(patterns);
}

void Entry::flush() {
  for (auto& [name, output] : outputs_) output.flush();
  frames_.flush();
}

void Entry::finish() {
  flush();
  hdf5::write_text(group_, "end_time", utc_now_text());
}

OutputData& Entry::add_output(const OutputDescription& description, bool is_reduction) {
  const hdf5::Handle group =
      create_ordered_group(group_, output_group_name(description.name), is_reduction ? "NXsubentry" : "NXprocess");
  hdf5::set_text_attribute(group, "default", "data");
  if (is_reduction) {
    describe_reduction(group_, group, description);
  } else if (!description.settings_json.empty()) {
    hdf5::write_text(group, "settings", description.settings_json);
  }
  if (is_reduction && !description.monitor.empty() && description.row_per_frame) {
    const hdf5::Handle monitor = create_ordered_group(group, "monitor", "NXmonitor");
    hdf5::write_text(monitor, "name", description.monitor);
    link_member(monitor, "data", frames_.value_column(description.monitor).dataset());
  }

  OutputData& data = outputs_.try_emplace(description.name, group, description, frames_).first->second;
  if (outputs_.size() == 1) {
    link_member(group_, "data", data.group());
    hdf5::set_text_attribute(group_, "default", "data");
  }
  return data;
}

std::string Entry::output_group_name(const std::string& output) const {
  // The first two come later, and a `definition` would make readers overlook the subentries.
  std::string name = member_name(output);
  while (name == "data" || name == "end_time" || name == "definition" || has_member(group_, name)) name += '_';
  return name;
}

}  // namespace ringstream::nexus
