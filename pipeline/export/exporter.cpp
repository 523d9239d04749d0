#include "pipeline/export/exporter.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "pipeline/export/grids.hpp"
#include "reduce/recipe/map_arrays.hpp"
#include "storage/results/saved_maps.hpp"

namespace ringstream {
namespace {

/// The rows of an operator or a fit are filled in after their frames', and until then look like rows without a result.
/// A map over motors may go on with the next series.
bool has_final_rows(const OutputDescription& output) {
  if (is_scan_map(output.layout)) return false;
  const Array* intensity = find_array(output.layout, "intensity");
  return !output.row_per_frame || (!output.settings_json.empty() && intensity != nullptr && intensity->per_frame());
}

/// Of a result that was reduced again, the input that its frames first came from.
std::string first_source_of(const SavedSeries& line) {
  const nlohmann::json fields = nlohmann::json::parse(line.start.header->fields_json, nullptr, false);
  const auto earlier = fields.find("earlier_sources");
  const bool is_told =
      earlier != fields.end() && earlier->is_array() && !earlier->empty() && earlier->front().is_string();
  return is_told ? earlier->front().get<std::string>() : line.notes.source;
}

std::shared_ptr<const std::map<std::uint64_t, std::string>> frame_files_of(const SavedSeries& line) {
  const nlohmann::json fields = nlohmann::json::parse(line.start.header->fields_json, nullptr, false);
  const auto first = fields.find("frame_of_first_file");
  const auto paths = fields.find("files");
  if (first == fields.end() || paths == fields.end() || !first->is_number_unsigned()) return nullptr;
  auto files = std::make_shared<std::map<std::uint64_t, std::string>>();
  std::uint64_t frame = *first;
  for (const nlohmann::json& path : *paths) files->emplace(frame++, path.is_string() ? path.get<std::string>() : "");
  return files;
}

/// A sum goes by its first frame.
std::string frame_file_of_row(const Exporter::Input& input, const Patterns& patterns, std::size_t row) {
  const Array* const frames = find_array(patterns, "frame");
  if (frames == nullptr || frames->type != DataType::uint64) return "";
  return input.file_of(frames->data.as<const std::uint64_t>()[row]);
}

}  // namespace

std::string Exporter::Input::file_of(std::uint64_t frame) const {
  return files && files->contains(frame) ? files->at(frame) : "";
}

Exporter::Exporter(std::string path, std::string stem, ExportOptions options, CreateExport create)
    : path_(std::move(path)), stem_(std::move(stem)), options_(std::move(options)), create_(std::move(create)) {}

void Exporter::check() {
  const ResultFile file(path_);
  ExportCheck check(options_);
  for (std::size_t index = 0; index < file.entries().size(); ++index) {
    const ResultEntry entry = file.open(index);
    inputs_of(entry);
    for (const SavedOutput& output : entry.outputs) {
      check.add(output.description, wavelength_of_rows(output.description, entry.settings_json, entry.wavelength));
    }
  }
  check.require_fit();
}

bool Exporter::write_tables(const Stop& stop) {
  const bool has_tables =
      options_.has(TextFormat::csv) || (options_.has(TextFormat::txt) && !options_.reductions.empty());
  return !has_tables || write_export_tables(*this, ResultFile(path_), stop);
}

bool Exporter::write_rows(bool grows, const Stop& stop) {
  if (options_.formats == std::vector{TextFormat::csv}) return true;
  const ResultFile file(path_);
  // Names depend on whether there are several inputs.
  for (std::size_t index = 0; index < file.entries().size() && file.entries().size() > 1; ++index) {
    if (!inputs_.contains(file.entries()[index].name)) inputs_of(file.open(index));
  }
  const std::set<std::string> ended_before = ended_entries_;
  // Sums are few, and of more use than the first of a million frames.
  for (const bool of_frames : {false, true}) {
    for (std::size_t index = 0; index < file.entries().size(); ++index) {
      const std::string& name = file.entries()[index].name;
      if (finished_entries_.contains(name)) continue;
      // An end can show a moment before the last rows do, so it counts from the next call on.
      const bool is_final = !grows || ended_before.contains(name);
      if (!write_entry(file.open(index), of_frames, is_final, stop)) return false;
    }
  }
  return true;
}

bool Exporter::write_entry(const ResultEntry& entry, bool of_frames, bool is_final, const Stop& stop) {
  if (!entry.end_time.empty()) ended_entries_.insert(entry.name);
  for (const SavedOutput& output : entry.outputs) {
    const bool is_due =
        output.description.row_per_frame == of_frames && (is_final || has_final_rows(output.description));
    if (!is_due || !options_.takes(output.description.name)) continue;
    std::uint64_t& next = next_row_[{entry.name, output.description.name}];
    const std::size_t maps = saved_map_count(output);
    if (maps == 0 && !write_rows_of(entry, output, next, is_final, stop)) return false;
    for (; next < maps; ++next) {
      std::uint64_t row = 0;
      if (!write_rows_of(entry, open_saved_map(entry, output, next), row, is_final, stop)) return false;
    }
  }
  if (of_frames && is_final) finished_entries_.insert(entry.name);
  return true;
}

bool Exporter::run(const Stop& stop) { return write_tables(stop) && write_rows(false, stop); }

bool Exporter::write_rows_of(const ResultEntry& entry, const SavedOutput& output, std::uint64_t& next, bool is_final,
                             const Stop& stop) {
  const OutputDescription& description = output.description;
  const std::set<TextFormat> formats =
      row_formats(options_, description, wavelength_of_rows(description, entry.settings_json, entry.wavelength));
  if (formats.empty()) return true;
  const std::vector<Input>& inputs = inputs_of(entry);
  for (const auto& [first, count] : wanted_rows(entry, &output, output.rows_at_a_time(), next)) {
    const SavedRows rows = output.read(first, count);
    for (std::size_t row = 0; row < rows.status.size(); next = first + ++row) {
      const std::uint32_t line = rows.series[row];
      // In a file that grows, a row can be ahead of its series' line, and the last sum ahead of its frames.
      const bool is_last_sum = !description.row_per_frame && first + row + 1 == output.rows();
      const auto lacks_frames = [&] { return summed_frames(entry, output, line, rows.patterns, row).empty(); };
      if (!is_final && (line >= inputs.size() || (is_last_sum && lacks_frames()))) return true;
      const bool is_there = rows.status[row] == nexus::FrameStatus::reduced && line < inputs.size();
      if (!is_there || !options_.takes_row(rows.patterns, row)) continue;
      if (stop()) return false;
      write_export_row(*this, entry, output, line,
                       {.patterns = rows.patterns,
                        .row = row,
                        .stem = stem_,
                        .reduction = description.name,
                        .sample = entry.series[line].start.header->sample,
                        .input_number = inputs[line].number,
                        .source = inputs[line].source,
                        .file = frame_file_of_row(inputs[line], rows.patterns, row),
                        .several_inputs = last_input_[entry.notes.detector].number > 1,
                        .series = inputs[line].id.series,
                        .temperature = Temperature::of_row(rows.patterns, row)},
                       formats);
    }
  }
  return true;
}

const std::vector<Exporter::Input>& Exporter::inputs_of(const ResultEntry& entry) {
  std::vector<Input>& inputs = inputs_[entry.name];
  Input& last = last_input_[entry.notes.detector];
  while (inputs.size() < entry.series.size()) {
    const SavedSeries& line = entry.series[inputs.size()];
    const std::string source = first_source_of(line);
    const bool same_series =
        last.number > 0 && line.start.id.run == last.id.run && line.start.id.series == last.id.series;
    // An input is several series if its wavelength changes, and their frames go on counting.
    const bool same_input = !source.empty() && source == last.source && line.notes.first_frame > last.first_frame;
    if (!same_series) {
      last = {last.number + (same_input ? 0 : 1), source, line.start.id, line.notes.first_frame, frame_files_of(line)};
    }
    inputs.push_back(last);
  }
  return inputs;
}

std::optional<NewFile> Exporter::create(const std::string& subfolder, const std::string& name, TextFormat format) {
  std::string free = name;
  const auto uses_of = [&](const std::string& stem) -> std::size_t& {
    return uses_[fmt::format("{}/{}.{}", subfolder, stem, ending_of(format))];
  };
  if (std::size_t& uses = uses_of(name); uses++ > 0) {
    free = fmt::format("{}_{}", name, uses);
    while (uses_of(free)++ > 0) free = fmt::format("{}_{}", name, ++uses);
  }
  return create_(subfolder, fmt::format("{}.{}", free, ending_of(format)));
}

std::vector<Exporter::Stretch> Exporter::wanted_rows(const ResultEntry& entry, const SavedOutput* output,
                                                     std::size_t at_a_time, std::uint64_t from) const {
  const std::uint64_t rows = output == nullptr ? entry.frame_rows : output->rows();
  std::vector<Stretch> stretches;
  const auto add = [&](std::uint64_t first, std::uint64_t end) {
    end = std::min(end, rows);
    for (first = std::max(first, from); first < end; first += at_a_time) {
      stretches.push_back({first, std::min<std::uint64_t>(at_a_time, end - first)});
    }
  };
  if (!options_.frames || (output != nullptr && !output->description.row_per_frame)) {
    add(0, rows);
    return stretches;
  }
  for (const SavedSeries& line : entry.series) {
    const auto row_of = [&](std::uint64_t frame) {
      return line.first_row + std::min(frame - std::min(frame, line.notes.first_frame), line.rows);
    };
    add(row_of(options_.frames->first()), row_of(options_.frames->end()));
  }
  return stretches;
}

}  // namespace ringstream
