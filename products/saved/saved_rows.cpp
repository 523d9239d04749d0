#include "products/saved/saved_rows.hpp"

#include <algorithm>
#include <array>

#include "core/spot_arrays.hpp"
#include "products/background/background.hpp"
#include "products/normalizing/normalize.hpp"

namespace ringstream {
namespace {

bool is_saved_stamp(std::string_view name) {
  static constexpr std::array<std::string_view, 7> stamps{"frame",      "time",        "exposure", "timestamp",
                                                          "last_frame", "frame_count", "level"};
  return std::ranges::count(stamps, name) > 0;
}

bool is_saved_note(std::string_view name) {
  static constexpr std::array<std::string_view, 5> notes{included_array, uncorrected_array, unnormalized_array,
                                                         "monitor", background_scale_array};
  return name.starts_with("value_") || name.starts_with("min_value_") || name.starts_with("max_value_") ||
         std::ranges::count(notes, name) > 0;
}

}  // namespace

const Patterns& SavedFeed::rows_of(const SavedOutput& output) const {
  const auto found = batch.find(output.description.name);
  return found == batch.end() ? output.description.layout : found->second;
}

Rows rows_of_patterns(const Patterns& saved) {
  Rows rows{.labels = saved.labels, .unit = saved.unit};
  for (const Array& array : saved.arrays) {
    if (!array.per_frame() && !is_of_spots(array)) {
      rows.axes.push_back(array);
    } else if (is_saved_stamp(array.name)) {
      rows.stamps.push_back(array);
    } else {
      (is_saved_note(array.name) ? rows.notes : rows.results).push_back(array);
    }
  }
  return rows;
}

Rows saved_rows(const SavedOutput& output, const SavedFeed& feed, const EngineRows& batch) {
  Rows rows = rows_of_patterns(feed.rows_of(output));
  if (!output.description.row_per_frame) return rows;
  rows.stamps = batch.frames().stamps;
  std::erase_if(rows.notes, [](const Array& note) { return note.name.starts_with("value_"); });
  rows.notes.insert(rows.notes.begin(), batch.frames().notes.begin(), batch.frames().notes.end());
  return rows;
}

CompiledProduct CopiedProduct::compile(const Reduction& /*reduction*/, GraphBuilder& graph) const {
  feed_.want(output_);
  return {.node = graph.add_source([this](const EngineRows& batch) { return saved_rows(output_, feed_, batch); }),
          .description = output_.description};
}

std::vector<std::string> CopiedProduct::parts() const {
  const auto regions = output_.description.layout.labels.find("region");
  return regions == output_.description.layout.labels.end() ? std::vector<std::string>() : regions->second;
}

}  // namespace ringstream
