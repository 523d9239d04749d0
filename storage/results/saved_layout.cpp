#include "storage/results/saved_layout.hpp"

#include <hdf5.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "core/spot_arrays.hpp"
#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream {

namespace {

using SpellingPair = std::pair<std::string_view, std::string_view>;

std::string respelled(std::string_view word, std::span<const SpellingPair> spellings) {
  const auto found = std::ranges::find(spellings, word, &SpellingPair::first);
  return std::string(found == spellings.end() ? word : found->second);
}

std::string published_array_name(std::string_view saved) {
  static constexpr std::array<SpellingPair, 6> names{{{"I", "intensity"},
                                                      {"I_errors", "sigma"},
                                                      {"radial_axis", "radial"},
                                                      {"azimuthal_axis", "azimuth"},
                                                      {"radial_axis_edges", "radial_edges"},
                                                      {"azimuthal_axis_edges", "azimuth_edges"}}};
  return respelled(saved, names);
}

/// The inverse of `nexus::axis_label`.
std::string unit_of_saved_axis(hdf5::Id dataset) {
  static constexpr std::array<SpellingPair, 10> words{{{"2theta", "2th"},
                                                       {"azimuthal", "chi"},
                                                       {"degrees", "deg"},
                                                       {"radians", "rad"},
                                                       {"angstrom", "A"},
                                                       {"1/angstrom", "A^-1"},
                                                       {"1/angstrom^2", "A^-2"},
                                                       {"1/nm", "nm^-1"},
                                                       {"1/nm^2", "nm^-2"},
                                                       {"", "None"}}};
  std::string units = hdf5::text_attribute(dataset, "units").value_or("");
  const std::optional<std::string> label = hdf5::text_attribute(dataset, "long_name");
  if (!label) return units;
  return respelled(label->substr(0, label->find(" bin ")), words) + "_" + respelled(units, words);
}

Array read_saved_axis(hdf5::Id file, const std::string& path, const std::string& name) {
  const hdf5::Dataset dataset(file, path);
  if (dataset.size() > most_saved_row_bytes / sizeof(double)) throw InputError("{} is too large", dataset.name());
  const Buffer data = Buffer::allocate(dataset.size() * size_of(dataset.type()));
  dataset.read({0, dataset.size()}, data.data());
  const std::vector<std::string> dims(dataset.shape().size(), name);
  return {name, dataset.type(), dataset.shape(), dims, unit_of_saved_axis(dataset.id()), data};
}

/// Where the file does not name an array's dimensions, their lengths tell which axes or labels they go with.
void name_saved_dimensions(Array& array, hdf5::Id dataset, const std::vector<Array>& axes, const Patterns& layout) {
  const std::size_t rank = array.shape.size();
  array.dims = hdf5::read_texts(hdf5::try_open_attribute(dataset, "dimensions"));
  if (array.dims.size() == rank && array.per_frame()) return;
  array.dims.assign(rank, "");
  array.dims.front() = "frame";
  for (std::size_t index = rank - 1; index > 0; --index) {
    std::string& name = array.dims[index];
    const auto offer = [&](const std::string& candidate, std::size_t length) {
      if (name.empty() && length == array.shape[index] && std::ranges::count(array.dims, candidate) == 0) {
        name = candidate;
      }
    };
    if (array.name == "included") offer("detector", array.shape[index]);
    for (const Array& axis : axes) offer(axis.name, axis.shape.empty() ? 0 : axis.shape.back());
    for (const auto& [dimension, labels] : layout.labels) offer(dimension, labels.size());
    if (name.empty()) name = fmt::format("dim_{}", index);
  }
}

void read_saved_corrections(hdf5::Id group, OutputDescription& description) {
  description.settings_json =
      hdf5::read_text(group, "reduction/input/settings").value_or(hdf5::read_text(group, "settings").value_or(""));
  description.solid_angle_applied = hdf5::read_number(group, "solid_angle_applied").value_or(0) != 0;
  const std::optional<double> polarization = hdf5::read_number(group, "reduction/input/polarization_factor");
  if (polarization && !std::isnan(*polarization)) description.polarization = polarization;
  for (std::string monitor = "monitor"; const auto name = hdf5::read_text(group, monitor + "/name");) {
    description.monitors.push_back(*name);
    monitor = fmt::format("monitor_{}", description.monitors.size() + 1);
  }
}

/// The unit of its radial axis, or for a peak that of its positions.
std::string unit_of_saved_output(hdf5::Id group, const std::string& settings_json, std::span<const Array> axes) {
  if (const std::optional<std::string> unit = hdf5::read_text(group, "reduction/input/unit")) {
    return *unit == "2th" ? "2th_deg" : *unit;
  }
  if (!axes.empty() && axes.front().name == "radial") return axes.front().unit;
  const auto settings = nlohmann::json::parse(settings_json, nullptr, false);
  const bool is_peak = settings.is_object() && settings.contains("peak") && settings.contains("unit");
  return is_peak && settings["unit"].is_string() ? settings["unit"].get<std::string>() : "";
}

/// A map's images have no rows, and so were read among its axes.
void name_map_dimensions(hdf5::Id data, std::vector<Array>& arrays, const std::string& where) {
  const std::vector<std::string> motors = hdf5::read_texts(hdf5::try_open_attribute(data, "axes"));
  std::vector<std::size_t> shape;
  for (const std::string& motor : motors) {
    const auto axis = std::ranges::find(arrays, motor, &Array::name);
    if (axis == arrays.end() || axis->shape.size() != 1) throw InputError("{} is damaged: it lacks an axis", where);
    shape.push_back(axis->shape.front());
  }
  for (Array& array : arrays) {
    if (!is_map_image(array)) continue;
    if (array.shape != shape) throw InputError("{} is damaged: its {} does not fit its axes", where, array.name);
    array.dims = motors;
  }
}

/// Sorts the members of an output's `data` into axes, edges, labels and columns. Returns the axes.
std::vector<Array> read_saved_members(hdf5::Id file, const std::string& path, OutputDescription& description,
                                      std::vector<SavedColumn>& columns) {
  std::vector<Array> axes;
  const hdf5::Handle data = hdf5::try_open(file, path);
  if (!hdf5::is_group(data))
    throw InputError("{} is damaged: {}", hdf5::file_name_of(file), hdf5::why_not_opened(file, path));
  description.row_per_frame = hdf5::has_link(data, "status");
  const std::string signal = hdf5::text_attribute(data, "signal").value_or("");
  const hdf5::Handle mean = signal == "mean" ? hdf5::try_open(data, signal) : hdf5::Handle();
  const bool is_map = mean.valid() && hdf5::is_dataset(mean) && !hdf5::can_grow(mean);
  for (const std::string& member : members_as_written(data)) {
    const std::string member_path = hdf5::join_path(path, member);
    const hdf5::Handle item = hdf5::try_open(data, member);
    if (!item.valid())
      throw InputError("{} is damaged: {}", hdf5::file_name_of(file), hdf5::why_not_opened(file, member_path));
    if (!hdf5::is_dataset(item) || is_linked_from_elsewhere(item, member_path)) continue;
    // A motor may be named I.
    const std::string name = is_map ? member : published_array_name(member);
    if (!hdf5::number_type_of(hdf5::Handle(H5Dget_type(item)))) {
      if (!hdf5::can_grow(item)) description.layout.labels[name] = hdf5::read_texts(item);
    } else if (hdf5::can_grow(item)) {
      columns.emplace_back(file, member_path, name);
    } else if (name == "radial_edges" || name == "qip_edges") {
      description.radial_edges = read_saved_axis(file, member_path, name);
      description.radial_edges->dims = {name};
    } else if (name == "azimuth_edges" || name == "qoop_edges") {
      description.azimuth_edges = read_saved_axis(file, member_path, name);
    } else {
      axes.push_back(read_saved_axis(file, member_path, name));
    }
  }
  if (is_map) name_map_dimensions(data, axes, fmt::format("{}::{}", hdf5::file_name_of(file), path));
  const auto is_signal = [&](const SavedColumn& one) { return one.layout.name == published_array_name(signal); };
  if (!signal.empty() && !hdf5::has_link(data, signal)) {
    throw InputError("{} is damaged: there is no {}/{}", hdf5::file_name_of(file), path, signal);
  }
  if (signal == "I" && std::ranges::none_of(columns, is_signal)) {
    throw InputError("{} is damaged: {}/I is not as we write it", hdf5::file_name_of(file), path);
  }
  return axes;
}

/// A pattern's arrays must fit its axes, since whoever reads them indexes the one by the other.
void check_saved_bins(const OutputDescription& description, const std::string& where) {
  const Patterns& layout = description.layout;
  const Array* intensity = find_array(layout, "intensity");
  if (intensity == nullptr || is_per_spot(*intensity) || description.settings_json.empty()) return;
  const auto refuse = [&](const std::string& name) {
    throw InputError("{} is damaged: its {} does not fit its intensity", where, name);
  };
  for (const Array& array : layout.arrays) {
    const bool is_a_sum = array.name == "sum_signal" || array.name == "sum_normalization";
    const bool is_alike = array.name == "sigma" || array.name.starts_with("unsubtracted");
    const DataType type = is_a_sum ? DataType::float64 : intensity->type;
    if ((is_a_sum || is_alike) && (array.shape != intensity->shape || array.type != type)) refuse(array.name);
    const bool is_axis =
        array.name == "radial" || array.name == "azimuth" || array.name == "qip" || array.name == "qoop";
    if (!is_axis) continue;
    if (array.type != DataType::float64 || std::ranges::count(intensity->dims, array.name) == 0) refuse(array.name);
    const auto& edges =
        array.name == "radial" || array.name == "qip" ? description.radial_edges : description.azimuth_edges;
    if (edges && (edges->type != DataType::float64 || edges->shape != std::vector{array.shape.back() + 1})) {
      refuse(edges->name);
    }
  }
}

}  // namespace

std::string published_output_name(std::string group) {
  static constexpr std::array<std::string_view, 11> taken{"data",   "end_time",   "definition", "frames",
                                                          "values", "series",     "provenance", "instrument",
                                                          "sample", "start_time", "gsas_ii"};
  const std::string_view stem = std::string_view(group).substr(0, group.size() - 1);
  if (group.ends_with('_') && std::ranges::find(taken, stem) != taken.end()) group.pop_back();
  return group;
}

OutputDescription open_saved_data(hdf5::Id file, const std::shared_ptr<const ResultEntry::Datasets>& entry,
                                  const std::string& group_name, const std::string& data,
                                  const std::shared_ptr<SavedOutput::Datasets>& sets) {
  const std::string path = hdf5::join_path(entry->path, group_name);
  sets->entry = entry;
  sets->group = hdf5::try_open(file, path);
  OutputDescription description{.name = published_output_name(group_name)};
  Patterns& layout = description.layout;
  layout.name = description.name;
  read_saved_corrections(sets->group, description);
  const std::vector<Array> axes = read_saved_members(file, hdf5::join_path(path, data), description, sets->own);
  layout.unit = unit_of_saved_output(sets->group, description.settings_json, axes);

  // In an energy scan each frame has a radial axis of its own.
  std::vector<Array> dimensions = axes;
  for (const SavedColumn& column : sets->own) {
    if (column.layout.name == "radial") dimensions.insert(dimensions.begin(), column.layout);
  }
  const auto add = [&](const SavedColumn& column) {
    layout.arrays.push_back(column.layout);
    sets->columns.emplace(column.layout.name, &column);
    sets->rows = std::min(sets->rows, column.rows());
  };
  sets->rows = description.row_per_frame ? entry->rows : UINT64_MAX;
  if (description.row_per_frame) {
    sets->series_index = &entry->series_index;
    for (const SavedColumn* stamp : {&entry->frame, &entry->time, &entry->exposure}) add(*stamp);
    if (entry->timestamp) add(*entry->timestamp);
  }
  bool has_axes = false;
  for (SavedColumn& column : sets->own) {
    Array& array = column.layout;
    if (array.name == "series_index" && !description.row_per_frame) {
      sets->series_index = &column;
      sets->rows = std::min(sets->rows, column.rows());
      continue;
    }
    if (description.row_per_frame && sets->spots.take(column)) {
      array.unit = unit_of_saved_axis(column.id());
      if (array.name == "radial") layout.unit = array.unit;
      layout.arrays.push_back(array);
      continue;
    }
    name_saved_dimensions(array, column.id(), dimensions, layout);
    const bool is_value = array.name.find("value_") != std::string::npos;
    if (!is_value && !array.unit.empty() && array.unit == nexus::axis_label(layout.unit).units)
      array.unit = layout.unit;
    if (array.shape.size() > 1 && !std::exchange(has_axes, true)) {
      layout.arrays.insert(layout.arrays.end(), axes.begin(), axes.end());
    }
    add(column);
  }
  if (!has_axes) layout.arrays.insert(layout.arrays.end(), axes.begin(), axes.end());
  if (description.row_per_frame) std::ranges::for_each(entry->values, add);

  const std::string where = fmt::format("{}::{}", hdf5::file_name_of(file), path);
  if (sets->series_index == nullptr) throw InputError("{} is damaged: it has no series_index", where);
  if (!sets->spots.empty()) sets->rows = std::min(sets->rows, sets->spots.whole_rows(where));
  check_saved_bins(description, where);
  return description;
}

SavedOutput open_saved_output(hdf5::Id file, const std::shared_ptr<const ResultEntry::Datasets>& entry,
                              const std::string& group_name) {
  const auto sets = std::make_shared<SavedOutput::Datasets>();
  return {open_saved_data(file, entry, group_name, "data", sets), sets};
}

}  // namespace ringstream
