#include "server/view/file_maps.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "storage/results/saved_maps.hpp"

namespace ringstream::view {
namespace {

/// The rows whose positions a map was made from.
struct MapPositions {
  std::string output;
  /// The arrays of one or two motors.
  std::vector<std::string> motors;
  RowRange rows;
};

std::optional<MapPositions> positions_of_map(const ResultEntry& entry, const std::string& name, LineRange lines) {
  const SavedOutput* const map = entry.find(name);
  if (map == nullptr) return std::nullopt;
  const auto settings = nlohmann::json::parse(map->description.settings_json, nullptr, false);
  if (!settings.is_object() || !settings.contains("over")) return std::nullopt;
  const SavedOutput* source = input_of(entry, *map);
  if (source == nullptr) {
    // The input need not be saved, and every output by frame has the same positions.
    const auto any = std::ranges::find_if(entry.outputs, [](const auto& one) { return one.description.row_per_frame; });
    if (any == entry.outputs.end()) return std::nullopt;
    source = &*any;
  }
  MapPositions positions{.output = source->description.name, .rows = rows_of_lines(entry, *source, lines)};
  for (const std::string motor : settings["over"]) positions.motors.push_back("value_" + motor);
  if (positions.motors.size() > 2) return std::nullopt;
  return positions;
}

void offer_saved_positions(const Patterns& part, const std::vector<std::string>& motors, live::PixelSearch& search) {
  const Array* const frames = find_array(part, "frame");
  if (frames == nullptr || frames->type != DataType::uint64) return;
  std::vector<std::span<const double>> along;
  for (const std::string& motor : motors) {
    const Array* const values = find_array(part, motor);
    if (values == nullptr || values->type != DataType::float64) return;
    along.push_back(values->data.as<const double>());
  }
  for (std::size_t row = 0; const std::uint64_t frame : frames->data.as<const std::uint64_t>()) {
    std::array<double, 2> position{};
    for (std::size_t motor = 0; motor < along.size(); ++motor) position[motor] = along[motor][row];
    search.offer(part.id, frame, position);
    ++row;
  }
}

}  // namespace

std::optional<ShownMap> last_map(const ResultEntry& entry, const SavedOutput& output, LineRange lines) {
  for (std::size_t index = saved_map_count(output); index-- > 0;) {
    const auto held = series_of_saved_map(output, index);
    if (!held || held->first > lines.last || held->second >= entry.series.size()) continue;
    if (held->second < lines.first) break;
    const SavedOutput map = open_saved_map(entry, output, index);
    if (map.rows() == 0) continue;
    ShownMap shown{.patterns = map.read(0, 1).patterns, .lines = {held->first, held->second}};
    shown.patterns.id = entry.series[std::min(held->second, lines.last)].start.id;
    shown.patterns.doubts = map.description.layout.doubts;
    for (Array& array : shown.patterns.arrays) {
      if (!array.per_frame() || array.shape.size() == 1) continue;
      array.shape.erase(array.shape.begin());
      array.dims.erase(array.dims.begin());
    }
    return shown;
  }
  return std::nullopt;
}

std::optional<live::PixelFrame> frame_in_saved_map(FollowedFile& file, std::size_t entry, const live::MapPixel& pixel,
                                                   LineRange lines, bool by_row) {
  std::optional<MapPositions> positions =
      file.read(entry, [&](const ResultEntry& opened) { return positions_of_map(opened, pixel.map, lines); });
  if (!positions) return std::nullopt;
  const auto is_wanted = [&](const Array& array) {
    return array.name == "frame" || std::ranges::count(positions->motors, array.name) > 0;
  };
  live::PixelSearch search(pixel);
  for (RowRange& rows = positions->rows; rows.first < rows.end;) {
    const std::vector<Patterns> parts = file.read(entry, [&](const ResultEntry& opened) {
      const SavedOutput output = narrowed(output_named(opened, positions->output), is_wanted);
      return results_among(opened, output, rows.take(output.rows_at_a_time()), by_row);
    });
    for (const Patterns& part : parts) offer_saved_positions(part, positions->motors, search);
  }
  return search.found();
}

}  // namespace ringstream::view
