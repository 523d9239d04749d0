#include <nlohmann/json.hpp>

#include <cmath>

#include "core/spot_arrays.hpp"
#include "offline/info/describe.hpp"
#include "pipeline/export/grids.hpp"
#include "protocol/json_text.hpp"
#include "storage/results/result_file.hpp"
#include "storage/results/saved_maps.hpp"

namespace ringstream {
namespace {

using ResultInfo = nlohmann::ordered_json;

ResultInfo settings_as_object(const std::string& text) {
  constexpr std::size_t deepest_saved_settings = 32;
  ResultInfo settings =
      json_is_deeper_than(deepest_saved_settings, text) ? nullptr : ResultInfo::parse(text, nullptr, false);
  return settings.is_object() ? settings : ResultInfo::object();
}

ResultInfo describe_product(const SavedOutput& output) {
  const Patterns& layout = output.description.layout;
  ResultInfo settings = settings_as_object(output.description.settings_json);
  ResultInfo product{
      {"name", output.description.name},
      {"kind", settings.contains("kind") && settings["kind"].is_string() ? settings["kind"] : "operator"},
      {"rows", output.rows()},
      {"row_per_frame", output.description.row_per_frame},
      {"arrays", ResultInfo::array()},
      {"axes", ResultInfo::array()},
      {"labels", layout.labels}};
  for (const Array& array : layout.arrays) {
    ResultInfo about{{"name", array.name}, {"type", name_of(array.type)}, {"unit", array.unit}};
    if (array.per_frame() && !describes_frames(array.name)) {
      about["dims"] = array.dims;
      about["shape"] = array.shape;
      about["shape"][0] = output.rows();
      product["arrays"].push_back(std::move(about));
    } else if (is_of_spots(array)) {
      about["dims"] = array.dims;
      about["shape"] = {is_per_spot(array) ? output.spots() : output.rows() + 1};
      product["arrays"].push_back(std::move(about));
    } else if (!array.per_frame() && array.shape.size() == 1 && array.shape.front() > 0) {
      about["size"] = array.shape.front();
      about["first"] = number_at(array, 0);
      about["last"] = number_at(array, array.shape.front() - 1);
      product["axes"].push_back(std::move(about));
    }
  }
  product["settings"] = std::move(settings);
  return product;
}

/// With the arrays and axes of the first.
ResultInfo describe_maps(const ResultEntry& entry, const SavedOutput& output) {
  ResultInfo product = describe_product(open_saved_map(entry, output, 0));
  product["rows"] = product["maps"] = saved_map_count(output);
  ResultInfo images = ResultInfo::array();
  for (const ResultInfo& array : product["arrays"]) {
    if (array["shape"].size() > 1) images.push_back(array);
  }
  product["arrays"] = std::move(images);
  return product;
}

ResultInfo describe_saved_values(const ResultEntry& entry) {
  constexpr std::uint64_t most_numbers_read = 500'000;
  ResultInfo values = ResultInfo::array();
  if (entry.values.empty() || entry.frame_rows == 0) return values;
  const bool reads_all = entry.frame_rows * entry.values.size() <= most_numbers_read;
  std::vector<SavedFrame> frames = entry.frames(0, reads_all ? entry.frame_rows : 1);
  if (!reads_all) frames.push_back(entry.frames(entry.frame_rows - 1, 1).at(0));
  for (const auto& [name, unit] : entry.values) {
    const auto value_of = [&key = name](const SavedFrame& frame) {
      const auto found = frame.info.values.find(key);
      return found == frame.info.values.end() ? NAN : found->second;
    };
    ResultInfo value{
        {"name", name}, {"unit", unit}, {"first", value_of(frames.front())}, {"last", value_of(frames.back())}};
    double low = NAN;
    double high = NAN;
    for (const SavedFrame& frame : frames) {
      low = std::fmin(low, value_of(frame));
      high = std::fmax(high, value_of(frame));
    }
    if (reads_all) value.update({{"minimum", low}, {"maximum", high}});
    values.push_back(std::move(value));
  }
  return values;
}

ResultInfo describe_saved_series(const SavedSeries& line) {
  ResultInfo series{{"series", line.start.id.series},
                    {"source", line.notes.source},
                    {"started", line.start.started},
                    {"first_frame", line.notes.first_frame},
                    {"rows", line.rows},
                    {"doubts", line.doubts},
                    {"has_ended", line.end.has_value()},
                    {"sample", line.start.header->sample}};
  if (!line.end) return series;
  const FrameCounts& counts = line.end->counts;
  series.update({{"complete", line.end->complete},
                 {"reduced", counts.reduced},
                 {"rejected", counts.rejected},
                 {"dropped", counts.dropped},
                 {"missing", counts.missing},
                 {"error", line.end->error.value_or("")}});
  return series;
}

ResultInfo describe_entry(const ResultEntry& entry) {
  ResultInfo info{{"name", entry.name},
                  {"detector", entry.notes.detector},
                  {"frames", entry.frame_rows},
                  {"sample", entry.notes.sample},
                  {"instrument", entry.notes.site.instrument_name},
                  {"start_time", entry.start_time},
                  {"end_time", entry.end_time},
                  {"version", entry.version},
                  {"wavelength", entry.wavelength ? ResultInfo(*entry.wavelength) : nullptr},
                  {"poni", entry.poni_text},
                  {"series", ResultInfo::array()},
                  {"values", describe_saved_values(entry)},
                  {"products", ResultInfo::array()},
                  {"settings", settings_as_object(entry.settings_json)}};
  for (const SavedSeries& line : entry.series) info["series"].push_back(describe_saved_series(line));
  for (const SavedOutput& output : entry.outputs) {
    info["products"].push_back(saved_map_count(output) > 0 ? describe_maps(entry, output) : describe_product(output));
  }
  return info;
}

}  // namespace

ResultInfo describe_result(const std::string& path) {
  // An energy scan has thousands, which differ in little.
  constexpr std::size_t most_entries = 32;
  const ResultFile file(path);
  const std::size_t count = file.entries().size();
  ResultInfo entries = ResultInfo::array();
  for (std::size_t index = 0; index < count; ++index) {
    if (index + 1 < most_entries || index + 1 == count) entries.push_back(describe_entry(file.open(index)));
  }
  return {{"location", path}, {"kind", "result"}, {"entry_count", count}, {"entries", std::move(entries)}};
}

}  // namespace ringstream
