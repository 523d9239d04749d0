#include "storage/results/result_file.hpp"

#include <hdf5.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/dates.hpp"
#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/missing_data.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"
#include "storage/results/saved_layout.hpp"

namespace ringstream {
namespace {

constexpr const char* result_version_attribute = "ringstream_format_version";
constexpr std::string_view saved_value_prefix = "value_";

/// The columns of an entry's `series`. A line may lack any of them.
class SavedSeriesTable {
 public:
  SavedSeriesTable(hdf5::Id file, const std::string& path) {
    const hdf5::Handle group = hdf5::try_open(file, path);
    for (const std::string& name : hdf5::member_names(group)) {
      const hdf5::Handle item = hdf5::try_open(group, name);
      if (!hdf5::is_dataset(item)) continue;
      if (!hdf5::number_type_of(hdf5::Handle(H5Dget_type(item)))) {
        texts_[name] = hdf5::read_texts(item);
        continue;
      }
      const SavedColumn column(file, hdf5::join_path(path, name), name);
      constexpr std::uint64_t most_lines = 1U << 24U;
      if (column.layout.type != DataType::uint64 || column.rows() > most_lines) continue;
      numbers_[name] = column.numbers<std::uint64_t>(0, column.rows());
    }
    if (!numbers_.contains("series") || !numbers_.contains("first_row")) {
      throw InputError("{} is damaged: {} cannot be read", hdf5::file_name_of(file), path);
    }
  }

  [[nodiscard]] std::size_t lines() const { return numbers_.at("series").size(); }
  [[nodiscard]] std::optional<std::uint64_t> number(const std::string& name, std::size_t line) const {
    const auto found = numbers_.find(name);
    if (found == numbers_.end() || line >= found->second.size() || found->second[line] == UINT64_MAX) return {};
    return found->second[line];
  }
  [[nodiscard]] std::string text(const std::string& name, std::size_t line) const {
    const auto found = texts_.find(name);
    return found == texts_.end() || line >= found->second.size() ? "" : found->second[line];
  }

 private:
  std::map<std::string, std::vector<std::uint64_t>> numbers_;
  std::map<std::string, std::vector<std::string>> texts_;
};

SeriesHeader read_saved_detector(hdf5::Id entry) {
  const hdf5::Handle detector = hdf5::try_open(entry, "instrument/detector");
  SeriesHeader header;
  header.sample = hdf5::read_text(entry, "sample/name").value_or("");
  header.detector = hdf5::read_text(detector, "description").value_or("");
  header.serial_number = hdf5::read_text(detector, "serial_number").value_or("");
  header.sensor_material = hdf5::read_text(detector, "sensor_material").value_or("");
  header.sensor_thickness = hdf5::read_number(detector, "sensor_thickness");
  header.pixel_width = hdf5::read_number(detector, "x_pixel_size");
  header.pixel_height = hdf5::read_number(detector, "y_pixel_size");
  header.exposure = hdf5::read_number(detector, "count_time");
  header.frame_time = hdf5::read_number(detector, "frame_time");
  const std::optional<double> saturation = hdf5::read_number(detector, "saturation_value");
  if (saturation && *saturation >= 0 && *saturation <= UINT32_MAX) {
    header.saturation = static_cast<std::uint32_t>(*saturation);
  }
  if (const auto applied = hdf5::read_number(detector, "flatfield_applied")) header.flatfield_applied = *applied != 0;
  return header;
}

Doubts read_saved_doubts(const std::string& text) {
  Doubts doubts;
  const auto parsed = nlohmann::json::parse(text, nullptr, false);
  if (!parsed.is_object()) return doubts;
  for (const auto& [kind, sentence] : parsed.items()) {
    if (sentence.is_string()) doubts[kind] = sentence.get<std::string>();
  }
  return doubts;
}

std::vector<SavedSeries> read_saved_series(const SavedSeriesTable& table, const SeriesHeader& detector,
                                           std::uint64_t frame_rows) {
  std::vector<SavedSeries> all(table.lines());
  for (std::size_t line = 0; line < all.size(); ++line) {
    const auto count = [&](const char* name) { return table.number(name, line).value_or(0); };
    SavedSeries& series = all[line];
    auto header = std::make_shared<SeriesHeader>(detector);
    header->fields_json = table.text("header", line);
    header->user_data_json = table.text("user_data", line);
    header->start_time = seconds_of_date(table.text("start_time", line));
    // The entry's may be one that the user gave, and then holds for all its series.
    if (detector.sample.empty() || detector.sample == table.text("sample", 0))
      header->sample = table.text("sample", line);
    series.start = {.id = {.series = count("series"), .run = table.text("run", line)},
                    .expected = table.number("expected", line),
                    .joined_late = count("joined_late") != 0,
                    .started = table.text("started", line),
                    .header = std::move(header)};
    series.start.clock = table.text("clock", line);
    series.notes = {count("first_frame"), table.text("source", line), table.text("metadata", line)};
    const std::uint64_t earlier_end = line == 0 ? 0 : all[line - 1].first_row + all[line - 1].rows;
    series.first_row = std::min(table.number("first_row", line).value_or(earlier_end), frame_rows);
    series.rows = std::min(count("rows"), frame_rows - series.first_row);
    series.config = count("config");
    series.doubts = read_saved_doubts(table.text("doubts", line));
    if (!table.number("received", line)) continue;
    SeriesEnd& end = series.end.emplace();
    end.id = series.start.id;
    end.reason = table.text("end_reason", line);
    end.expected = series.start.expected;
    end.counts = {count("received"), count("reduced"), count("rejected"), count("dropped"), count("missing")};
    end.complete = count("complete") != 0;
    if (const std::string error = table.text("error", line); !error.empty()) end.error = error;
    end.doubts = series.doubts;
    end.uncorrected = count("uncorrected");
  }
  // The rows of a series that is being written can be ahead of its line.
  if (!all.empty() && !all.back().end) all.back().rows = frame_rows - all.back().first_row;
  return all;
}

std::vector<std::string> read_saved_reasons(hdf5::Id dataset, std::uint64_t first, std::size_t count) {
  std::vector<std::string> reasons(count);
  if (!hdf5::is_dataset(dataset)) return reasons;
  const hdf5::Handle type(H5Dget_type(dataset));
  const std::size_t width = H5Tget_size(type);
  constexpr std::size_t widest = 256;
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 || width > widest) return reasons;
  if (hdf5::dataset_shape(dataset).size() != 1) return reasons;
  const hdf5::Handle space(H5Dget_space(dataset));
  const hsize_t start = first;
  const hsize_t size = count;
  std::vector<char> padded(count * width);
  if (H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, nullptr, &size, nullptr) < 0 ||
      H5Dread(dataset, type, hdf5::make_space(std::array{count}), space, H5P_DEFAULT, padded.data()) < 0) {
    return reasons;
  }
  for (std::size_t row = 0; row < count; ++row) {
    reasons[row].assign(&padded[row * width], strnlen(&padded[row * width], width));
  }
  return reasons;
}

/// Entries are "entry", "entry_2" and so on, and of a detector "entry_NAME", "entry_NAME_2".
std::vector<ResultFile::EntryName> list_saved_entries(hdf5::Id file) {
  std::vector<ResultFile::EntryName> entries;
  std::map<std::string, unsigned> counts;
  for (const std::string& name : members_as_written(file)) {
    if (name != "entry" && !name.starts_with("entry_")) continue;
    std::string detector = name == "entry" ? "" : name.substr(std::string_view("entry_").size());
    const std::size_t mark = detector.rfind('_');
    const std::string before = mark == std::string::npos ? "" : detector.substr(0, mark);
    const auto known = counts.find(before);
    if (known != counts.end() && detector.substr(mark + 1) == std::to_string(known->second + 1)) detector = before;
    ++counts[detector];
    entries.push_back({name, std::move(detector)});
  }
  return entries;
}

/// Each detector has a writer of its own, which may outlast the others.
bool has_open_entry(hdf5::Id file, const std::vector<ResultFile::EntryName>& entries) {
  std::map<std::string, std::string> last;
  for (const auto& [name, detector] : entries) last[detector] = name;
  return std::ranges::any_of(last, [file](const auto& one) { return !hdf5::has_link(file, one.second + "/end_time"); });
}

/// Keeps the file's limit on cached metadata. With a cache of chunks, one row would cost the hundreds that share its
/// chunk. An output that someone has compressed since is read a stretch at a time, and needs none either.
hdf5::Handle access_for_saved_rows(hdf5::Id file) {
  hdf5::Handle access = hdf5::read_driver_access();
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  hdf5::check(H5Fget_mdc_config(file, &cache), "cannot read the cache's settings");
  hdf5::check(H5Pset_mdc_config(access, &cache), "cannot limit the cache");
  hdf5::check(H5Pset_cache(access, 0, 0, 0, 1), "cannot limit the cache");
  return access;
}

}  // namespace

bool is_result_file(const std::string& path) {
  const hdf5::Lock lock;
  try {
    return hdf5::number_attribute(hdf5::open_input_file(path), result_version_attribute).has_value();
  } catch (const Error&) {
    return false;
  }
}

ResultFile::ResultFile(std::string path) : path_(std::move(path)) {
  const hdf5::Lock lock;
  file_ = hdf5::open_input_file(path_);
  const std::optional<double> version = hdf5::number_attribute(file_, result_version_attribute);
  if (!version) throw InputError("{}: not a result file of Ringstream", path_);
  if (*version != nexus::format_version) {
    throw InputError("{} has format {:g}, and this version of Ringstream reads format {}; use a later one", path_,
                     *version, nexus::format_version);
  }
  entries_ = list_saved_entries(file_);
  if (entries_.empty()) throw InputError("{} has no entry: it is damaged, or no series was saved in it", path_);
  // Only in this mode does HDF5 read what is added beyond the end that the file had when it was opened.
  const unsigned mode = has_open_entry(file_, entries_) ? H5F_ACC_SWMR_READ : 0U;
  const hdf5::Handle access = access_for_saved_rows(file_);
  file_ = {};
  file_ = hdf5::Handle(H5Fopen(path_.c_str(), H5F_ACC_RDONLY | mode, access));
  if (!file_.valid()) file_ = hdf5::open_input_file(path_);
}

ResultEntry::Datasets::Datasets(hdf5::Id file, const std::string& entry)
    : path("/" + entry),
      group(hdf5::try_open(file, path)),
      frame(file, path + "/frames/frame", "frame"),
      time(file, path + "/frames/time", "time"),
      exposure(file, path + "/frames/exposure", "exposure"),
      status(file, path + "/frames/status", "status"),
      series_index(file, path + "/frames/series_index", "series_index"),
      reason(hdf5::try_open(group, "frames/reason")),
      rows(std::min({frame.rows(), time.rows(), exposure.rows(), status.rows(), series_index.rows()})) {
  if (hdf5::has_link(group, "frames/timestamp")) {
    static_cast<void>(timestamp.emplace(file, path + "/frames/timestamp", "timestamp").numbers<double>(0, 0));
    rows = std::min(rows, timestamp->rows());
  }
  const hdf5::Handle all = hdf5::try_open(group, "values");
  for (const std::string& value : hdf5::member_names(all)) {
    if (!hdf5::is_dataset(hdf5::try_open(all, value))) continue;
    values.emplace_back(file, path + "/values/" + value, std::string(saved_value_prefix) + value);
    rows = std::min(rows, values.back().rows());
  }
  // These throw if a type is not ours.
  static_cast<void>(frame.numbers<std::uint64_t>(0, 0));
  for (const SavedColumn* column : {&time, &exposure}) static_cast<void>(column->numbers<double>(0, 0));
  for (const SavedColumn& column : values) static_cast<void>(column.numbers<double>(0, 0));
}

ResultEntry ResultFile::open(std::size_t index) const try {
  const hdf5::Lock lock;
  ResultEntry entry{.name = entries_.at(index).name};
  const auto sets = std::make_shared<ResultEntry::Datasets>(file_, entry.name);
  entry.datasets = sets;
  entry.frame_rows = sets->rows;
  entry.notes = {.site = {entry.text("instrument/name"), entry.text("instrument/source/name"),
                          entry.text("instrument/source/type")},
                 .sample = entry.text("sample/name"),
                 .detector = entries_[index].detector};
  entry.start_time = entry.text("start_time");
  entry.end_time = entry.text("end_time");
  const double angstrom = hdf5::read_number(sets->group, "instrument/monochromator/wavelength").value_or(0);
  if (angstrom > 0) entry.wavelength = angstrom / 1e10;
  if (const auto exact = hdf5::read_number(sets->group, "provenance/wavelength")) entry.wavelength = exact;
  entry.version = entry.text("provenance/version");
  entry.settings_json = entry.text("provenance/settings");
  entry.poni_text = entry.text("provenance/poni");
  SeriesHeader header = read_saved_detector(sets->group);
  for (const SavedColumn& value : sets->values) {
    const std::string name = value.layout.name.substr(saved_value_prefix.size());
    entry.values[name] = value.layout.unit;
    if (!value.layout.unit.empty()) header.value_units[name] = value.layout.unit;
  }
  sets->units = std::make_shared<const ValueUnits>(header.value_units);
  entry.series = read_saved_series(SavedSeriesTable(file_, sets->path + "/series"), header, sets->rows);
  for (const SavedSeries& series : entry.series) {
    sets->lines.push_back({.id = series.start.id, .config = series.config, .doubts = series.doubts});
  }
  if (entry.series.empty()) {
    entry.frame_rows = sets->rows = 0;
    return entry;
  }
  for (const std::string& member : members_as_written(sets->group)) {
    const std::string path = hdf5::join_path(sets->path, member);
    const hdf5::Handle group = hdf5::try_open(sets->group, member);
    if (!group.valid()) throw InputError("{} is damaged: {}", path_, hdf5::why_not_opened(file_, path));
    const std::string kind = hdf5::text_attribute(group, "NX_class").value_or("");
    if ((kind != "NXsubentry" && kind != "NXprocess") || is_linked_from_elsewhere(group, path)) continue;
    entry.outputs.push_back(open_saved_output(file_, sets, member));
  }
  return entry;
} catch (const IoError& failure) {
  throw InputError("{} is damaged: {}", path_, failure.what());
}

const SavedOutput* ResultEntry::find(std::string_view output) const {
  const auto found =
      std::ranges::find_if(outputs, [&](const SavedOutput& one) { return one.description.name == output; });
  return found == outputs.end() ? nullptr : &*found;
}

std::uint64_t ResultEntry::whole_rows() const {
  std::uint64_t rows = frame_rows;
  for (const SavedOutput& output : outputs) {
    if (output.description.row_per_frame) rows = std::min(rows, output.rows());
  }
  return rows;
}

std::vector<SavedFrame> ResultEntry::frames(std::uint64_t first, std::size_t count) const {
  first = std::min(first, frame_rows);
  count = std::min<std::uint64_t>(count, frame_rows - first);
  const hdf5::Lock lock;
  const auto numbers = datasets->frame.numbers<std::uint64_t>(first, count);
  const auto times = datasets->time.numbers<double>(first, count);
  const auto exposures = datasets->exposure.numbers<double>(first, count);
  const auto status = datasets->status.numbers<std::uint8_t>(first, count);
  const auto lines = datasets->series_index.numbers<std::uint32_t>(first, count);
  std::vector<std::string> reasons(count);
  if (std::ranges::any_of(status, std::identity())) reasons = read_saved_reasons(datasets->reason, first, count);
  std::vector<SavedFrame> read(count);
  for (std::size_t row = 0; row < count; ++row) {
    read[row] = {.info = {.number = numbers[row], .time = times[row], .exposure = exposures[row]},
                 .status = saved_frame_status(status[row]),
                 .reason = std::move(reasons[row]),
                 .series = std::min(lines[row], static_cast<std::uint32_t>(series.size() - 1))};
  }
  if (datasets->timestamp) {
    const auto dates = datasets->timestamp->numbers<double>(first, count);
    for (std::size_t row = 0; row < count; ++row) read[row].info.timestamp = dates[row];
  }
  for (SavedFrame& frame : read) frame.info.units = datasets->units;
  for (const SavedColumn& column : datasets->values) {
    const std::string value = column.layout.name.substr(saved_value_prefix.size());
    const auto readings = column.numbers<double>(first, count);
    for (std::size_t row = 0; row < count; ++row) read[row].info.values.emplace(value, readings[row]);
  }
  return read;
}

template <typename T>
std::shared_ptr<const Image<T>> ResultEntry::image(const std::string& name_in_provenance) const {
  const hdf5::Lock lock;
  const std::string path = datasets->path + "/provenance/" + name_in_provenance;
  if (!hdf5::try_open(datasets->group, path).valid()) return nullptr;
  const hdf5::Dataset dataset(datasets->group, path);
  constexpr std::uint64_t most_pixels = 1U << 30U;
  if (dataset.shape().size() != 2 || dataset.type() != data_type_of<T>() || dataset.size() > most_pixels) {
    throw InputError("{} is damaged: expected an image of {}", dataset.name(), name_of(data_type_of<T>()));
  }
  auto read = std::make_shared<Image<T>>(Shape{.rows = dataset.shape()[0], .columns = dataset.shape()[1]});
  try {
    dataset.read({0, dataset.size()}, reinterpret_cast<std::byte*>(read->values.data()));
  } catch (const hdf5::MissingData& missing) {
    throw InputError("{}; the file is damaged", missing.what());
  }
  return read;
}

template std::shared_ptr<const Image<std::uint8_t>> ResultEntry::image(const std::string&) const;
template std::shared_ptr<const Image<std::uint32_t>> ResultEntry::image(const std::string&) const;
template std::shared_ptr<const Image<float>> ResultEntry::image(const std::string&) const;

std::string ResultEntry::text(const std::string& path) const {
  const hdf5::Lock lock;
  return hdf5::read_text(datasets->group, path).value_or("");
}

}  // namespace ringstream
