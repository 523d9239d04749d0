#include "storage/results/saved_maps.hpp"

#include "reduce/recipe/map_arrays.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/results/saved_layout.hpp"

namespace ringstream {
namespace {

std::string map_group_name(std::size_t index) { return index == 0 ? "data" : fmt::format("data_{}", index + 1); }

}  // namespace

std::size_t saved_map_count(const SavedOutput& output) {
  if (!is_scan_map(output.description.layout)) return 0;
  const hdf5::Lock lock;
  std::size_t count = 1;
  while (hdf5::has_link(output.group(), map_group_name(count))) ++count;
  return count;
}

SavedOutput open_saved_map(const ResultEntry& entry, const SavedOutput& output, std::size_t index) {
  const hdf5::Lock lock;
  const std::string& name = output.description.name;
  const std::string group = published_output_name(name + "_") == name ? name + "_" : name;
  const auto sets = std::make_shared<SavedOutput::Datasets>();
  OutputDescription description =
      open_saved_data(entry.datasets->group, entry.datasets, group, map_group_name(index), sets);
  Patterns& layout = description.layout;
  // A crash can leave the last group without its image or its stamps.
  if (!is_scan_map(layout)) sets->rows = 0;
  if (sets->rows == 0) return {std::move(description), sets};
  for (const std::uint32_t line : sets->series_index->numbers<std::uint32_t>(0, sets->rows)) {
    if (line < entry.series.size())
      layout.doubts.insert(entry.series[line].doubts.begin(), entry.series[line].doubts.end());
  }
  sets->stamps_row = std::exchange(sets->rows, 1) - 1;
  std::ranges::copy_if(layout.arrays, std::back_inserter(sets->images), is_map_image);
  give_map_rows(layout);
  return {std::move(description), sets};
}

std::optional<std::pair<std::uint32_t, std::uint32_t>> series_of_saved_map(const SavedOutput& output,
                                                                           std::size_t index) {
  const hdf5::Lock lock;
  const SavedColumn lines(output.group(), map_group_name(index) + "/series_index", "series_index");
  if (lines.rows() == 0) return std::nullopt;
  return std::pair(lines.numbers<std::uint32_t>(0, 1).front(),
                   lines.numbers<std::uint32_t>(lines.rows() - 1, 1).front());
}

void give_map_rows(Patterns& layout) {
  for (Array& array : layout.arrays) {
    if (!is_map_image(array)) continue;
    array.shape.insert(array.shape.begin(), 0);
    array.dims.insert(array.dims.begin(), "frame");
    array.data = {};
  }
}

}  // namespace ringstream
