// The files of one row: a curve for each slice, or the columns of a map.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/dates.hpp"
#include "pipeline/export/exporter.hpp"
#include "pipeline/export/grids.hpp"
#include "reduce/motion/motion.hpp"
#include "storage/nexus/cansas.hpp"

namespace ringstream {
namespace {

template <typename T>
std::vector<T> numbers_in(const Array& array, std::size_t first, std::size_t count) {
  return visit_type(array.type, [&]<typename Stored>(Stored) {
    std::vector<T> numbers(count);
    std::ranges::transform(array.data.as<const Stored>().subspan(first, count), numbers.begin(),
                           [](Stored value) { return static_cast<T>(value); });
    return numbers;
  });
}

class RowFiles {
 public:
  RowFiles(Exporter& exporter, const ResultEntry& entry, const SavedOutput& output, std::uint32_t series,
           ExportedRow row)
      : exporter_(exporter), entry_(entry), row_(std::move(row)), grids_(grids_of(row_.patterns)) {
    const OutputDescription& description = output.description;
    const SavedSeries& line = entry.series[series];
    about_ = {.run = std::to_string(row_.series),
              .date = line.start.started,
              .sample = row_.sample,
              .site = entry.notes.site};
    text_.wavelength = wavelength_of_rows(description, entry.settings_json, entry.wavelength);
    const Array* own_wavelength = find_array(row_.patterns, pose_wavelength_array);
    if (own_wavelength != nullptr && description.row_per_frame) text_.wavelength = number_at(*own_wavelength, row_.row);
    text_.doubts = line.doubts;
    text_.doubts.insert(description.layout.doubts.begin(), description.layout.doubts.end());
    if (row_.temperature) text_.temperature = row_.temperature->kelvin;

    note("ringstream", entry.version);
    note("settings", description.settings_json);
    note("poni", entry.poni_text);
    for (const std::string role : {"spline", "detector_file", "x_offsets", "y_offsets"}) {
      const std::string file = entry.text("provenance/" + role + "/file_name");
      if (!file.empty())
        note(role, fmt::format("{} (SHA-256 {})", file, entry.text("provenance/" + role + "/checksum")));
    }
    note("sample", row_.sample);
    note("input", row_.source);
    if (!row_.file.empty() && description.row_per_frame) note("file", row_.file);
    note("detector", entry.notes.detector);
    note("reduction", description.name);
    note_scalars();
    if (description.row_per_frame) return;
    const SummedFrames::Lists lists = exporter.summed_frames(entry, output, series, row_.patterns, row_.row);
    note("frames", lists.in);
    for (const auto& [reason, frames] : lists.left_out) note("left_out_" + reason, frames);
  }

  void write_curves(const Array& curves, const std::set<TextFormat>& formats) {
    const Patterns& patterns = row_.patterns;
    const Array& axis = *axis_of(patterns, curves.dims.back());
    const Array* errors = errors_of(patterns, curves);
    const std::size_t bins = curves.shape.back();
    const std::size_t slices = curves.shape.size() == 3 ? curves.shape[1] : 1;
    const auto positions = numbers_in<double>(axis, axis.per_frame() ? row_.row * bins : 0, bins);
    for (std::size_t slice = 0; slice < slices; ++slice) {
      const std::size_t start = (row_.row * slices + slice) * bins;
      const auto intensity = numbers_in<float>(curves, start, bins);
      // So it is where there was no series before to subtract. Programs cannot open a curve without points.
      const bool is_blank = std::ranges::none_of(intensity, [](float one) { return std::isfinite(one); });
      if (is_blank && find_array(patterns, "unsubtracted") != nullptr) continue;
      const auto sigma = errors == nullptr ? std::vector<float>() : numbers_in<float>(*errors, start, bins);
      TextPattern text = text_;
      text.unit = axis.unit.empty() ? axis.name : axis.unit;
      text.positions = positions;
      text.intensity = intensity;
      text.sigma = sigma;
      if (curves.unit != "arbitrary units") text.intensity_unit = curves.unit;
      if (curves.shape.size() == 3) describe_slice(curves.dims[1], slice, text);
      const std::string name = about_.title = exporter_.options().name.of(row_);
      for (const TextFormat format : formats) {
        // SasView takes one without points for a damaged file.
        if (format == TextFormat::nxcansas && text_rows(text, format).empty()) continue;
        write(name, format, [&] {
          return format == TextFormat::nxcansas ? nexus::cansas_file(text, about_) : format_pattern(text, format);
        });
      }
    }
  }

  /// A line for each point, also the empty ones, so that the columns can be given their shape again.
  void write_grids(const std::string& array) {
    const std::string reduction = row_.reduction;
    for (Grid grid : std::span(grids_).subspan(1)) {
      if (grids_.size() > 2 && array.empty())
        row_.reduction = fmt::format("{}_by_{}", reduction, fmt::join(grid.dims, "_"));
      std::erase_if(grid.columns, [&](const Grid::Column& column) {
        return !array.empty() && column.array != array && column.array != array + "_sigma";
      });
      if (!grid.columns.empty())
        write(exporter_.options().name.of(row_), TextFormat::txt, [&] { return text_of(grid); });
    }
  }

 private:
  void note(const std::string& name, const std::string& value) {
    if (!value.empty()) text_.notes.emplace_back(name, value);
  }

  /// The stamps, the beamline's values and the scalar results.
  void note_scalars() {
    for (const Grid::Column& column : grids_.front().columns) {
      const Array& array = *find_array(row_.patterns, column.array);
      const std::string& name = array.shape.size() == 1 ? array.name : column.title;
      note(name, cell_text(array, column, row_.row, {}));
      if (array.name.starts_with("value_")) note("unit_of_" + name, array.unit);
      if (array.name != "timestamp" || !std::isfinite(number_at(array, row_.row))) continue;
      note("date", about_.date = date_text(number_at(array, row_.row)));
    }
  }

  void describe_slice(const std::string& dim, std::size_t slice, TextPattern& text) {
    row_.slice = slice;
    text.notes.emplace_back("slice", std::to_string(slice));
    text.notes.emplace_back(dim, position_text(row_.patterns, dim, row_.row, slice));
    const Array* axis = axis_of(row_.patterns, dim);
    if (dim == "azimuth" && axis != nullptr && !axis->per_frame()) row_.azimuth = number_at(*axis, slice);
  }

  [[nodiscard]] std::string text_of(const Grid& grid) const {
    std::string titles;
    const auto add_title = [&](std::string title, const std::string& unit) {
      if (!unit.empty()) title += "(" + unit + ")";
      std::ranges::replace(title, ' ', '_');
      titles += (titles.empty() ? "" : " ") + title;
    };
    std::vector<const Array*> axes;
    std::vector<const Array*> arrays;
    for (const std::string& dim : grid.dims) {
      const Array* axis = axes.emplace_back(axis_of(row_.patterns, dim));
      add_title(dim, axis == nullptr ? "" : axis->unit);
    }
    for (const Grid::Column& column : grid.columns) {
      arrays.push_back(find_array(row_.patterns, column.array));
      add_title(column.title, column.unit);
    }
    TextPattern header = text_;
    header.notes.emplace_back("shape", fmt::format("{}", fmt::join(grid.shape, " ")));
    std::string text = comment_header(header, titles);
    for (std::size_t point = 0; point < grid.points(); ++point) {
      const std::vector<std::size_t> place = grid.place_of(point);
      for (std::size_t dim = 0; dim < place.size(); ++dim) {
        const std::size_t start = axes[dim] != nullptr && axes[dim]->per_frame() ? row_.row * grid.shape[dim] : 0;
        text.append(axes[dim] == nullptr ? std::to_string(place[dim]) : text_at(*axes[dim], start + place[dim])) += ' ';
      }
      for (std::size_t index = 0; index < arrays.size(); ++index) {
        text.append(cell_text(*arrays[index], grid.columns[index], row_.row, place)) += ' ';
      }
      text.back() = '\n';
    }
    return text;
  }

  void write(const std::string& name, TextFormat format, const std::function<std::string()>& contents) {
    std::optional<NewFile> created = exporter_.create(entry_.notes.detector, name, format);
    if (!created) return;
    ExportedFile file(std::move(*created));
    file.append(contents());
    file.finish();
  }

  Exporter& exporter_;
  const ResultEntry& entry_;
  ExportedRow row_;
  std::vector<Grid> grids_;
  /// What all of its files share.
  TextPattern text_;
  nexus::CansasNotes about_;
};

}  // namespace

void write_export_row(Exporter& exporter, const ResultEntry& entry, const SavedOutput& output, std::uint32_t series,
                      ExportedRow row, const std::set<TextFormat>& formats) {
  const std::string array = exporter.options().array_of(row.reduction);
  const Array* curves = curve_array(row.patterns, array);
  if (!array.empty()) row.reduction += "_" + array;
  RowFiles files(exporter, entry, output, series, std::move(row));
  if (curves == nullptr) return files.write_grids(array);
  files.write_curves(*curves, formats);
}

}  // namespace ringstream
