// Scalars, and arrays along an axis, as tables for spreadsheets.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dates.hpp"
#include "core/log.hpp"
#include "core/spot_arrays.hpp"
#include "pipeline/export/exporter.hpp"
#include "pipeline/export/grids.hpp"
#include "pipeline/export/table.hpp"
#include "storage/results/saved_maps.hpp"

namespace ringstream {
namespace {

/// Arrays with more points than this in each frame would make a table of billions of lines.
constexpr std::size_t most_points_unasked = 360;

std::string title_with_unit(const std::string& title, const std::string& unit) {
  return unit.empty() ? title : fmt::format("{} ({})", title, unit);
}

std::string frame_status_name(nexus::FrameStatus status) {
  constexpr std::array names{"reduced", "missing", "rejected", "dropped", "before_join", "never_came", "not_saved"};
  const auto index = static_cast<std::size_t>(status);
  return index < names.size() ? names.at(index) : "unknown";
}

/// Where some columns of a product are in a table.
struct PlacedColumns {
  void add(ExportTable& table, const Grid::Column& column, const std::string& prefix) {
    placed.emplace_back(table.column(column.array, title_with_unit(prefix + column.title, column.unit)), column);
  }
  void fill(ExportTable& table, const Patterns& patterns, std::size_t row, std::span<const std::size_t> place) const {
    const Array* array = nullptr;
    for (const auto& [index, column] : placed) {
      if (array == nullptr || array->name != column.array) array = find_array(patterns, column.array);
      if (array == nullptr) continue;
      const std::optional<std::string> word = word_at(patterns, *array, row);
      table.set_number(index, word ? quoted_cell(*word) : cell_text(*array, column, row, place));
    }
  }

  std::vector<std::pair<std::size_t, Grid::Column>> placed;
};

/// The columns that say where a line is from.
struct OriginColumns {
  explicit OriginColumns(ExportTable& table)
      : sample(table.column("", "sample")),
        input_number(table.column("", "input_number")),
        input(table.column("", "input")),
        series(table.column("", "series")),
        doubts(table.column("", "doubts")) {}

  void fill(ExportTable& table, const ResultEntry& entry, std::span<const Exporter::Input> inputs, std::uint32_t line,
            Doubts all = {}) const {
    if (line >= inputs.size()) return;
    table.set_text(sample, entry.series[line].start.header->sample);
    table.set_number(input_number, std::to_string(inputs[line].number));
    table.set_text(input, inputs[line].source);
    table.set_number(series, std::to_string(inputs[line].id.series));
    std::string kinds;
    all.insert(entry.series[line].doubts.begin(), entry.series[line].doubts.end());
    for (const auto& [kind, sentence] : all) kinds += (kinds.empty() ? "" : " ") + kind;
    table.set_text(doubts, kinds);
  }

  std::size_t sample, input_number, input, series, doubts;
};

/// The columns that the file has for each frame.
struct FrameColumns {
  FrameColumns(ExportTable& table, const ResultEntry& entry)
      : frame(table.column("", "frame")),
        status(table.column("", "status")),
        reason(table.column("", "reason")),
        time(table.column("", "time (s)")),
        exposure(table.column("", "exposure (s)")),
        date(table.column("", "date (UTC)")) {
    for (const auto& [name, unit] : entry.values) values[name] = table.column("value", title_with_unit(name, unit));
  }

  void fill(ExportTable& table, const SavedFrame& saved) const {
    table.set_number(frame, std::to_string(saved.info.number));
    table.set_text(status, frame_status_name(saved.status));
    table.set_text(reason, saved.reason);
    table.set_number(time, saved.info.time);
    table.set_number(exposure, saved.info.exposure);
    if (std::isfinite(saved.info.timestamp)) table.set_text(date, date_text(saved.info.timestamp));
    for (const auto& [name, value] : saved.info.values) {
      if (const auto found = values.find(name); found != values.end()) table.set_number(found->second, value);
    }
  }

  std::size_t frame, status, reason, time, exposure, date;
  std::map<std::string, std::size_t> values;
};

/// `positions` has a column for each of the grid's dimensions.
void add_lines_of_points(ExportTable& table, const Grid& grid, std::span<const std::size_t> positions,
                         const PlacedColumns& columns, const SavedRows& rows, std::size_t row) {
  for (std::size_t point = 0; point < grid.points(); ++point) {
    const std::vector<std::size_t> place = grid.place_of(point);
    for (std::size_t dim = 0; dim < place.size(); ++dim) {
      std::string position = position_text(rows.patterns, grid.dims[dim], row, place[dim]);
      if (axis_of(rows.patterns, grid.dims[dim]) == nullptr) position = quoted_cell(position);
      table.set_number(positions[dim], std::move(position));
    }
    if (rows.status[row] == nexus::FrameStatus::reduced) columns.fill(table, rows.patterns, row, place);
    table.end_line();
  }
}

/// The arrays by spot. It has no shape, since each row has its own.
Grid grid_of_spots(const Patterns& layout) {
  Grid grid{.dims = {spot_dimension}};
  for (const Array& array : layout.arrays) {
    if (is_per_spot(array)) grid.columns.push_back({array.name, array.unit, array.name});
  }
  return grid;
}

/// `position` is the column that numbers a frame's spots.
void add_lines_of_spots(ExportTable& table, std::size_t position, const PlacedColumns& columns,
                        const Patterns& patterns, std::size_t row) {
  const std::span<const std::int64_t> offsets = spot_offsets(patterns.arrays);
  for (std::int64_t spot = offsets[row]; spot < offsets[row + 1]; ++spot) {
    table.set_number(position, std::to_string(spot - offsets[row]));
    columns.fill(table, patterns, static_cast<std::size_t>(spot), {});
    table.end_line();
  }
}

class TableWriter {
 public:
  TableWriter(Exporter& exporter, const Exporter::Stop& stop)
      : exporter_(exporter),
        options_(exporter.options()),
        stop_(stop),
        format_(options_.has(TextFormat::csv) ? TextFormat::csv : TextFormat::txt) {}

  bool run(const ResultFile& file) {
    for (std::size_t index = 0; index < file.entries().size(); ++index) {
      if (!add_entry(file.open(index))) return false;
    }
    for (auto& [place, table] : tables_) table.start(exporter_.create(place.first, place.second, format_), format_);
    if (std::ranges::none_of(tables_, [](const auto& table) { return table.second.is_open(); })) return true;
    for (std::size_t index = 0; index < file.entries().size(); ++index) {
      if (!add_entry(file.open(index))) return false;
    }
    for (auto& [place, table] : tables_) table.finish();
    for (const std::string& name : too_long_) log::info("'{}' is in a table only if that reduction is named", name);
    return true;
  }

 private:
  ExportTable& table(const ResultEntry& entry, const std::string& name) {
    return tables_[{entry.notes.detector, fmt::format("{}_{}", exporter_.stem(), name)}];
  }

  /// Without the arrays that are not asked for, and with the stamps and values only if `with_frames`.
  [[nodiscard]] std::vector<Grid::Column> wanted_columns(const SavedOutput& output, const Grid& grid,
                                                         bool with_frames) const {
    const std::string array = options_.array_of(output.description.name);
    std::vector<Grid::Column> columns = grid.columns;
    std::erase_if(columns, [&](const Grid::Column& column) {
      if (describes_frames(column.array) && grid.dims.empty()) return !with_frames;
      const bool are_its_errors = column.array == array + "_sigma" || (array == "intensity" && column.array == "sigma");
      return !array.empty() && column.array != array && !are_its_errors;
    });
    return columns;
  }

  bool add_entry(const ResultEntry& entry) {
    exporter_.inputs_of(entry);
    const bool is_csv = format_ == TextFormat::csv;
    const bool takes_all = options_.reductions.empty();
    std::vector<const SavedOutput*> with_scalars;
    for (const SavedOutput& output : entry.outputs) {
      const OutputDescription& description = output.description;
      if (!options_.takes(description.name)) continue;
      if (saved_map_count(output) > 0) {
        if (is_csv && !add_maps(entry, output)) return false;
        continue;
      }
      const std::vector<Grid> grids = grids_of(description.layout);
      const bool has_scalars = !wanted_columns(output, grids.front(), false).empty();
      // In txt, what has an axis is a file for each row.
      if (!is_csv && grids.size() > 1) continue;
      if (description.row_per_frame && has_scalars) with_scalars.push_back(&output);
      if (!description.row_per_frame && !add_grid(entry, output, grids.front(), grids.front())) return false;
      if (!add_grids_with_axes(entry, output, grids)) return false;
      const Grid spots = grid_of_spots(description.layout);
      if (!wanted_columns(output, spots, false).empty() && !add_grid(entry, output, grids.front(), spots)) return false;
    }
    return entry.frame_rows == 0 || (with_scalars.empty() && !takes_all) || add_frames(entry, with_scalars);
  }

  bool add_grids_with_axes(const ResultEntry& entry, const SavedOutput& output, std::span<const Grid> grids) {
    const OutputDescription& description = output.description;
    for (const Grid& grid : grids.subspan(1)) {
      if (wanted_columns(output, grid, false).empty()) continue;
      const bool is_image = std::ranges::count(grid.columns, "intensity", &Grid::Column::array) > 0;
      const bool is_long = description.row_per_frame && grid.points() > most_points_unasked;
      if (options_.reductions.empty() && (is_image || is_long)) {
        if (!is_image) too_long_.insert(description.name + "." + grid.columns.front().array);
      } else if (!add_grid(entry, output, grids.front(), grid)) {
        return false;
      }
    }
    return true;
  }

  /// A line for each cell of each map over motors.
  bool add_maps(const ResultEntry& entry, const SavedOutput& output) {
    for (std::size_t index = 0, count = saved_map_count(output); index < count; ++index) {
      const SavedOutput map = open_saved_map(entry, output, index);
      const std::vector<Grid> grids = grids_of(map.description.layout);
      if (map.rows() > 0 && !add_grid(entry, map, grids.front(), grids.back())) return false;
    }
    return true;
  }

  /// A line for each frame, lost or not.
  bool add_frames(const ResultEntry& entry, std::span<const SavedOutput* const> outputs) {
    ExportTable& lines = table(entry, "frames");
    const FrameColumns of_frame(lines, entry);
    std::vector<PlacedColumns> results(outputs.size());
    std::size_t at_a_time = 4096;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const SavedOutput& output = *outputs[index];
      at_a_time = std::min(at_a_time, output.rows_at_a_time());
      for (const Grid::Column& column : wanted_columns(output, grids_of(output.description.layout).front(), false)) {
        results[index].add(lines, column, output.description.name + ".");
      }
    }
    const OriginColumns origin(lines);
    const std::vector<Exporter::Input>& inputs = exporter_.inputs_of(entry);
    const bool has_files = std::ranges::any_of(inputs, [](const auto& input) { return input.files != nullptr; });
    const std::size_t file = has_files ? lines.column("", "file") : 0;
    if (!lines.is_open()) return true;

    for (const auto& [first, count] : exporter_.wanted_rows(entry, nullptr, at_a_time)) {
      if (stop_()) return false;
      const std::vector<SavedFrame> frames = entry.frames(first, count);
      std::vector<SavedRows> rows;
      for (const SavedOutput* output : outputs) rows.push_back(output->read(first, count));
      for (std::size_t row = 0; row < frames.size(); ++row) {
        if (options_.frames && !options_.frames->contains(frames[row].info.number)) continue;
        lines.clear_cells();
        of_frame.fill(lines, frames[row]);
        for (std::size_t index = 0; index < rows.size() && frames[row].status == nexus::FrameStatus::reduced; ++index) {
          if (row < rows[index].status.size()) results[index].fill(lines, rows[index].patterns, row, {});
        }
        origin.fill(lines, entry, inputs, frames[row].series);
        if (has_files && frames[row].series < inputs.size()) {
          lines.set_text(file, inputs[frames[row].series].file_of(frames[row].info.number));
        }
        lines.end_line();
      }
    }
    return true;
  }

  /// A line for each point of each row, with the row's stamps and values.
  bool add_grid(const ResultEntry& entry, const SavedOutput& output, const Grid& scalars, const Grid& grid) {
    const OutputDescription& description = output.description;
    const std::string along = grid.dims.empty() ? "" : fmt::format("_by_{}", fmt::join(grid.dims, "_"));
    ExportTable& lines = table(entry, as_export_field(description.name + along, 160));
    PlacedColumns of_row;
    PlacedColumns of_point;
    for (const Grid::Column& column : scalars.columns) {
      if (describes_frames(column.array)) of_row.add(lines, column, "");
    }
    const std::size_t status = lines.column("", description.row_per_frame ? "status" : "frames");
    std::vector<std::size_t> positions;
    for (const std::string& dim : grid.dims) {
      const Array* axis = axis_of(description.layout, dim);
      positions.push_back(lines.column("axis", title_with_unit(dim, axis == nullptr ? "" : axis->unit)));
    }
    for (const Grid::Column& column : wanted_columns(output, grid, false)) of_point.add(lines, column, "");
    const OriginColumns origin(lines);
    if (!lines.is_open()) return true;

    const std::vector<Exporter::Input>& inputs = exporter_.inputs_of(entry);
    for (const auto& [first, count] : exporter_.wanted_rows(entry, &output, output.rows_at_a_time())) {
      if (stop_()) return false;
      const SavedRows rows = output.read(first, count);
      for (std::size_t row = 0; row < rows.status.size(); ++row) {
        if (!options_.takes_row(rows.patterns, row)) continue;
        lines.clear_cells();
        of_row.fill(lines, rows.patterns, row, {});
        lines.set_text(status, description.row_per_frame
                                   ? frame_status_name(rows.status[row])
                                   : exporter_.summed_frames(entry, output, rows.series[row], rows.patterns, row).in);
        origin.fill(lines, entry, inputs, rows.series[row], description.layout.doubts);
        if (grid.shape.size() < grid.dims.size()) {
          add_lines_of_spots(lines, positions.front(), of_point, rows.patterns, row);
        } else {
          add_lines_of_points(lines, grid, positions, of_point, rows, row);
        }
      }
    }
    return true;
  }

  Exporter& exporter_;
  const ExportOptions& options_;
  const Exporter::Stop& stop_;
  TextFormat format_;
  /// By subfolder and name.
  std::map<std::pair<std::string, std::string>, ExportTable> tables_;
  std::set<std::string> too_long_;
};

}  // namespace

bool write_export_tables(Exporter& exporter, const ResultFile& file, const Exporter::Stop& stop) {
  return TableWriter(exporter, stop).run(file);
}

}  // namespace ringstream
