#include "storage/nexus/output_data.hpp"

#include <algorithm>

#include "core/spot_arrays.hpp"
#include "reduce/recipe/map_arrays.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"
#include "storage/hdf5/write.hpp"
#include "storage/nexus/groups.hpp"
#include "storage/nexus/map_image.hpp"

namespace ringstream::nexus {
namespace {

/// Sums over frames have few rows.
constexpr std::size_t summed_chunk_rows = 16;

/// NXazint's name for one of our arrays.
std::string saved_array_name(std::string_view name) {
  if (name == "intensity") return "I";
  if (name == "sigma") return "I_errors";
  if (name == "radial") return "radial_axis";
  if (name == "azimuth") return "azimuthal_axis";
  if (name == "radial_edges") return "radial_axis_edges";
  if (name == "azimuth_edges") return "azimuthal_axis_edges";
  return member_name(name);
}

std::string free_array_name(hdf5::Id group, std::string_view name) {
  std::string saved = saved_array_name(name);
  while (has_member(group, saved)) saved += '_';
  return saved;
}

bool is_frame_stamp(const Array& array) {
  return array.name == "frame" || array.name == "time" || array.name == "exposure" || array.name == "timestamp";
}

void write_axis_array(hdf5::Id group, const Array& axis, bool edges) {
  const hdf5::Handle dataset =
      hdf5::write_array(group, free_array_name(group, axis.name), axis.type, axis.shape, axis.data.bytes());
  const AxisLabel label = axis_label(axis.unit);
  if (!label.units.empty()) hdf5::set_text_attribute(dataset, "units", label.units);
  if (axis.name == "azimuth" || axis.name == "azimuth_edges") {
    hdf5::set_text_attribute(dataset, "long_name", edges ? "azimuthal bin edges" : "azimuthal bin center");
  } else if (!label.quantity.empty()) {
    hdf5::set_text_attribute(dataset, "long_name", edges ? label.quantity + " bin edges" : label.quantity);
  }
}

void describe_array_rows(hdf5::Id dataset, const Array& array) {
  // A reader can tell those of the others by the plot's axes.
  if (array.dims.size() > 1 && array.name != "intensity" && array.name != "sigma") {
    hdf5::set_texts_attribute(dataset, "dimensions", array.dims);
  }
  if (array.name == "intensity" || array.name == "sigma") {
    hdf5::set_text_attribute(dataset, "long_name", array.name == "sigma" ? "estimated intensity error" : "intensity");
    hdf5::set_text_attribute(dataset, "units", array.unit.empty() ? "arbitrary units" : array.unit);
  } else if (array.name == "unnormalized") {
    hdf5::set_text_attribute(dataset, "long_name",
                             "why a frame is NaN: 0 it is not, 1 monitor unknown, 2 monitor not above zero, "
                             "3 exposure, 4 region, 5 thickness, 6 transmission");
  } else if (!array.unit.empty()) {
    // A current in A is not in angstroms.
    const bool is_value = array.name.starts_with("value_");
    hdf5::set_text_attribute(dataset, "units", is_value ? array.unit : axis_label(array.unit).units);
  }
}

/// Puts each run of consecutive rows at once.
void scatter_rows(Column& column, std::span<const std::uint64_t> rows, Bytes data) {
  for (std::size_t first = 0, end = 1; first < rows.size(); first = end++) {
    while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
    column.put(rows[first], data.subspan(first * column.row_bytes(), (end - first) * column.row_bytes()));
  }
}

}  // namespace

OutputData::OutputData(hdf5::Id parent, const OutputDescription& description, const FrameTable& frames)
    : frames_(frames),
      row_per_frame_(description.row_per_frame),
      parent_(is_scan_map(description.layout) ? hdf5::try_open(parent, ".") : hdf5::Handle()),
      group_(create_ordered_group(parent, "data", "NXdata")) {
  if (row_per_frame_) {
    frames.link_into(group_);
  } else {
    series_index_.emplace(group_, "series_index", DataType::uint32, std::vector<std::size_t>{}, summed_chunk_rows);
  }
  if (is_scan_map(description.layout)) return;
  write_axes(description);
  for (const Array& array : description.layout.arrays) {
    if (stores(array)) field_for(array);
  }
  if (!spot_offsets(description.layout.arrays).empty()) spots_.emplace(group_, description.layout, frames.chunk_rows());
  describe_plot(description.layout);
}

std::optional<std::string> OutputData::add(const Patterns& patterns) {
  if (parent_.valid()) {
    if (!has_map_flag(patterns, map_finished_array)) return std::nullopt;
    if (!make_room_for_map(patterns)) return fmt::format("a map of {} is not saved: the entry is full", patterns.name);
    write_map_image(group_, patterns);
  }
  const std::vector<std::uint64_t> rows = rows_for(patterns);
  std::optional<std::string> problem;
  for (const Array& array : patterns.arrays) {
    if (!stores(array) || array.shape.front() == 0) continue;
    Field& field = field_for(array);
    if (array.type != field.type || !std::ranges::equal(std::span(array.shape).subspan(1), field.row_shape)) {
      problem =
          fmt::format("some rows of {}/{} are not saved: they are {} {}, but its first rows were {} {}", patterns.name,
                      array.name, name_of(array.type), hdf5::shape_text(std::span(array.shape).subspan(1)),
                      name_of(field.type), hdf5::shape_text(field.row_shape));
    } else if (array.data.size() != rows.size() * field.column.row_bytes()) {
      problem = fmt::format("some rows of {}/{} are not saved: expected one for each frame", patterns.name, array.name);
    } else {
      scatter_rows(field.column, rows, array.data.bytes());
    }
  }
  if (spots_ && !spots_->add(patterns, rows)) {
    problem = fmt::format("some spots of {} are not saved: their frames are out of order", patterns.name);
  }
  return problem;
}

bool OutputData::make_room_for_map(const Patterns& map) {
  if (maps_ > 0 && !has_map_flag(map, map_continues_array)) {
    if (maps_ + 2 >= most_members) return false;
    flush();
    fields_.clear();
    appended_ = 0;
    group_ = create_ordered_group(parent_, fmt::format("data_{}", ++maps_), "NXdata");
    series_index_.emplace(group_, "series_index", DataType::uint32, std::vector<std::size_t>{}, summed_chunk_rows);
  }
  maps_ = std::max<std::size_t>(maps_, 1);
  return true;
}

void OutputData::flush() {
  const std::uint64_t rows = row_per_frame_ ? frames_.rows().rows() : appended_;
  if (spots_) spots_->flush(rows);
  for (auto& [name, field] : fields_) field.column.flush(rows);
  if (series_index_) series_index_->flush(rows);
  if (row_per_frame_ && linked_values_ < frames_.values().size()) link_new_values();
}

void OutputData::link_new_values() {
  for (const auto& [name, column] : frames_.values()) {
    const std::string member = member_name("value_" + name);
    if (has_member(group_, member)) continue;
    link_member(group_, member, column.dataset());
    hdf5::set_number_attribute(group_, member + "_indices", std::int32_t{0});
  }
  linked_values_ = frames_.values().size();
}

bool OutputData::stores(const Array& array) const {
  if (!array.per_frame() || array.shape.empty()) return false;
  if (std::find(array.shape.begin() + 1, array.shape.end(), 0) != array.shape.end()) return false;
  if (!row_per_frame_) return true;
  constexpr std::string_view value_prefix = "value_";
  const bool is_value =
      array.name.starts_with(value_prefix) && frames_.has_value(array.name.substr(value_prefix.size()));
  return !is_value && !is_frame_stamp(array);
}

OutputData::Field& OutputData::field_for(const Array& array) {
  if (const auto found = fields_.find(array.name); found != fields_.end()) return found->second;
  const std::vector<std::size_t> row_shape(array.shape.begin() + 1, array.shape.end());
  Column column(group_, free_array_name(group_, array.name), array.type, row_shape,
                row_per_frame_ ? frames_.chunk_rows() : summed_chunk_rows);
  describe_array_rows(column.dataset(), array);
  return fields_.emplace(array.name, Field{std::move(column), array.type, row_shape}).first->second;
}

void OutputData::write_axes(const OutputDescription& description) {
  for (const Array& array : description.layout.arrays) {
    if (!array.per_frame() && !is_of_spots(array)) write_axis_array(group_, array, false);
  }
  if (description.radial_edges) write_axis_array(group_, *description.radial_edges, true);
  if (description.azimuth_edges) write_axis_array(group_, *description.azimuth_edges, true);
  for (const auto& [dimension, labels] : description.layout.labels) {
    hdf5::write_texts(group_, free_array_name(group_, dimension), labels);
  }
}

void OutputData::describe_plot(const Patterns& layout) {
  const Array* signal = spots_ ? nullptr : find_array(layout, "intensity");
  for (const Array& array : layout.arrays) {
    const bool of_a_sum = array.name == "last_frame" || array.name == "frame_count" || array.name == "level";
    const bool is_stamp = is_frame_stamp(array) || (of_a_sum && !row_per_frame_);
    if (signal == nullptr && stores(array) && !is_stamp) signal = &array;
  }
  if (signal == nullptr) return;

  const std::size_t rank = signal->shape.size();
  std::vector<std::string> axes(rank, ".");
  if (rank == 1 && has_member(group_, "frame")) axes.front() = "frame";
  for (std::size_t index = 1; index < std::min(rank, signal->dims.size()); ++index) {
    const Array* axis = find_array(layout, signal->dims[index]);
    if (axis == nullptr || axis->per_frame() || axis->shape != std::vector{signal->shape[index]}) continue;
    axes[index] = saved_array_name(axis->name);
    hdf5::set_number_attribute(group_, axes[index] + "_indices", static_cast<std::int32_t>(index));
  }
  hdf5::set_text_attribute(group_, "signal", saved_array_name(signal->name));
  hdf5::set_texts_attribute(group_, "axes", axes);
  if (rank > 1) hdf5::set_text_attribute(group_, "interpretation", rank == 2 ? "spectrum" : "image");
}

std::vector<std::uint64_t> OutputData::rows_for(const Patterns& patterns) {
  const Array* numbers = find_array(patterns, "frame");
  if (numbers == nullptr || numbers->type != DataType::uint64) return {};
  std::vector<std::uint64_t> rows;
  for (const std::uint64_t frame : numbers->data.as<const std::uint64_t>()) {
    const std::optional<std::uint64_t> row = row_per_frame_ ? frames_.rows().row_of(frame) : appended_++;
    if (!row) return {};
    rows.push_back(*row);
    if (series_index_) series_index_->put_number(*row, frames_.series_index());
  }
  return rows;
}

}  // namespace ringstream::nexus
