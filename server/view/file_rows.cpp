#include "server/view/file_rows.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "products/rows.hpp"
#include "server/live/kept_rows.hpp"
#include "storage/nexus/groups.hpp"
#include "storage/results/written_rows.hpp"

namespace ringstream::view {
namespace {

void number_by_rows(Patterns& part, const SavedSeries& line) {
  for (const char* name : {"frame", "last_frame"}) {
    const Array* const numbers = find_array(part, name);
    if (numbers == nullptr || numbers->type != DataType::uint64) continue;
    change_values<std::uint64_t>(part.arrays, name, 1, [&](std::uint64_t frame, std::size_t, std::size_t) {
      return line.first_row + (frame - std::min(frame, line.notes.first_frame));
    });
  }
}

/// The file says "1/nm" of a fit's positions, and the page must know of what to place them on a pattern.
void restore_unit_of_fit(const ResultEntry& entry, const SavedOutput& output, Patterns& rows) {
  if (!rows.labels.contains("peak")) return;
  const SavedOutput* const input = input_of(entry, output);
  const Array* const curves = input == nullptr ? nullptr : find_array(input->description.layout, "intensity");
  const Array* const axis = curves == nullptr ? nullptr : find_array(input->description.layout, curves->dims.back());
  if (axis == nullptr) return;
  const std::string saved = nexus::axis_label(axis->unit).units;
  for (Array& array : rows.arrays) {
    if (!saved.empty() && array.unit == saved && !array.name.starts_with("value_")) array.unit = axis->unit;
  }
}

/// Where a line has the frames from `first` to `last`.
RowRange rows_of_frames(const SavedSeries& line, std::uint64_t first, std::uint64_t last) {
  const std::uint64_t start = line.notes.first_frame;
  if (last < start || line.rows == 0) return {};
  return {line.first_row + std::min(first - std::min(first, start), line.rows),
          line.first_row + std::min(last - start, line.rows - 1) + 1};
}

void add_to_ranges(std::vector<RowRange>& ranges, RowRange rows) {
  if (rows.first >= rows.end) return;
  if (!ranges.empty() && ranges.back().end == rows.first) {
    ranges.back().end = rows.end;
  } else {
    ranges.push_back(rows);
  }
}

std::vector<RowRange> rows_of_sums(const ResultEntry& entry, const SavedOutput& output,
                                   const live::FrameStretch& frames) {
  const bool by_row = frames.run == joint_run(entry);
  const SavedOutput stamps = narrowed(output, [](const Array& array) {
    return (array.name == "frame" || array.name == "last_frame") && array.type == DataType::uint64;
  });
  std::vector<RowRange> found;
  if (find_array(stamps.description.layout, "frame") == nullptr) return found;
  for (std::uint64_t row = 0; row < stamps.rows();) {
    for (const Patterns& part : results_among(entry, stamps, {row, row + stamps.rows_at_a_time()}, by_row)) {
      const auto firsts = find_array(part, "frame")->data.as<const std::uint64_t>();
      const Array* const last = find_array(part, "last_frame");
      const auto lasts = last == nullptr ? firsts : last->data.as<const std::uint64_t>();
      for (std::size_t sum = 0; sum < firsts.size(); ++sum, ++row) {
        const bool is_among = part.id.run == frames.run && firsts[sum] <= frames.last && lasts[sum] >= frames.first;
        if (is_among) add_to_ranges(found, {row, row + 1});
      }
    }
  }
  return found;
}

std::vector<RowRange> rows_of_stretch(const ResultEntry& entry, const SavedOutput& output,
                                      const live::FrameStretch& frames) {
  if (!output.description.row_per_frame) return rows_of_sums(entry, output, frames);
  std::vector<RowRange> found;
  const SavedSeries whole{.rows = output.rows()};
  if (frames.run == joint_run(entry)) add_to_ranges(found, rows_of_frames(whole, frames.first, frames.last));
  for (const SavedSeries& line : entry.series) {
    if (line.start.id.run == frames.run) add_to_ranges(found, rows_of_frames(line, frames.first, frames.last));
  }
  // What a lagging step has yet to write would pass for a result that is NaN.
  if (found.empty() || entry.series.back().end) return found;
  const std::uint64_t written = written_rows(output, std::max(found.front().first, entry.series.back().first_row));
  for (RowRange& rows : found) rows.end = std::min(rows.end, written);
  return found;
}

}  // namespace

std::string joint_run(const ResultEntry& entry) {
  return entry.series.empty() ? "" : entry.series.front().start.id.run + "_on";
}

const SavedOutput& output_named(const ResultEntry& entry, const std::string& name) {
  const SavedOutput* const output = entry.find(name);
  if (output == nullptr) throw InputError("the file has no '{}' any more", name);
  return *output;
}

const SavedOutput* input_of(const ResultEntry& entry, const SavedOutput& output) {
  const auto settings = nlohmann::json::parse(output.description.settings_json, nullptr, false);
  const auto path = settings.find("input");
  if (path == settings.end() || !path->is_string()) return nullptr;
  std::string name = path->get<std::string>();
  name.resize(std::min(name.find('.'), name.size()));
  const SavedOutput* const own = entry.find(name);
  return own != nullptr ? own : entry.find(name + '_' + entry.notes.detector);
}

RowRange rows_of_lines(const ResultEntry& entry, const SavedOutput& output, LineRange lines) {
  if (!output.description.row_per_frame) {
    const auto [first, count] = output.rows_of_series(lines.last);
    return {output.rows_of_series(lines.first).first, first + count};
  }
  const SavedSeries& last = entry.series.at(lines.last);
  return {std::min(entry.series.at(lines.first).first_row, output.rows()),
          std::min(last.first_row + last.rows, output.rows())};
}

SavedOutput narrowed(SavedOutput output, const std::function<bool(const Array&)>& is_wanted) {
  std::erase_if(output.description.layout.arrays, std::not_fn(is_wanted));
  return output;
}

std::vector<Patterns> results_among(const ResultEntry& entry, const SavedOutput& output, RowRange rows, bool by_row) {
  SavedRows read = output.read(rows.first, rows.size());
  restore_unit_of_fit(entry, output, read.patterns);
  // An operator that fails leaves its rows blank, and an integer's marker would be drawn as a number.
  const bool has_markers =
      output.description.row_per_frame && std::ranges::any_of(read.patterns.arrays, [](const Array& array) {
        const bool has_nan = array.type == DataType::float32 || array.type == DataType::float64;
        return array.per_frame() && array.name != "frame" && !has_nan;
      });
  const auto has_result = [&](std::size_t row) {
    return read.status[row] == nexus::FrameStatus::reduced && !(has_markers && is_blank_row(read.patterns, row));
  };
  std::vector<Patterns> parts;
  for (std::size_t first = 0, end = 1; first < read.status.size(); first = end++) {
    if (!has_result(first)) continue;
    while (end < read.status.size() && read.series[end] == read.series[first] && has_result(end)) ++end;
    const SavedSeries& line = entry.series[read.series[first]];
    Patterns& part = parts.emplace_back(slice_rows(read.patterns, first, end - first));
    part.id = line.start.id;
    part.config = line.config;
    part.doubts = line.doubts;
    if (!by_row) continue;
    part.id.run = joint_run(entry);
    number_by_rows(part, line);
  }
  return parts;
}

live::NewestRow with_wavelength(const ResultEntry& entry, Patterns rows) {
  const std::optional<double> wavelength = live::own_wavelength_or(rows, entry.wavelength);
  return {std::move(rows), wavelength};
}

void read_saved_frames(FollowedFile& file, std::size_t entry, const std::string& name, const live::FrameStretch& frames,
                       const live::Results::TakeRows& take) {
  std::vector<RowRange> ranges = file.read(entry, [&](const ResultEntry& opened) {
    const SavedOutput* const output = opened.find(name);
    return output == nullptr ? std::vector<RowRange>() : rows_of_stretch(opened, *output, frames);
  });
  for (RowRange& rows : ranges) {
    // The file is free for others between stretches.
    while (rows.first < rows.end) {
      std::vector<live::NewestRow> parts;
      file.read(entry, [&](const ResultEntry& opened) {
        const SavedOutput& output = output_named(opened, name);
        for (Patterns& part : results_among(opened, output, rows.take(output.rows_at_a_time()), false)) {
          parts.push_back(with_wavelength(opened, std::move(part)));
        }
      });
      std::ranges::for_each(parts, take);
    }
  }
}

}  // namespace ringstream::view
