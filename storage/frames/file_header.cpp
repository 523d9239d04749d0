#include "storage/frames/file_header.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "storage/frames/units.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

using Paths = std::initializer_list<std::string>;

constexpr double electronvolt_metres = 1.2398419843320026e-6;

/// Reads fields by the names that DECTRIS, NXmx, Lima and Bliss give them. Paths are relative to the detector.
class HeaderFields {
 public:
  HeaderFields(hdf5::Id file, std::string detector, std::vector<std::string>& warnings)
      : file_(file), detector_(std::move(detector)), warnings_(warnings) {}

  [[nodiscard]] std::string text(Paths paths) const {
    for (const std::string& path : paths) {
      if (const auto found = hdf5::read_texts(open(path)); !found.empty()) return found.front();
    }
    return "";
  }

  [[nodiscard]] std::optional<double> number(Paths paths) const {
    for (const std::string& path : paths) {
      if (const auto found = constant(open(path))) return found;
    }
    return std::nullopt;
  }

  /// `usual` is the size of the unit that is meant when none is stated.
  [[nodiscard]] std::optional<double> measure(Quantity quantity, double usual, Paths paths) const {
    for (const std::string& path : paths) {
      const hdf5::Handle field = open(path);
      const auto value = constant(field);
      if (!value) continue;
      const std::string unit = hdf5::text_attribute(field, "units").value_or("");
      if (const auto size = unit.empty() ? usual : unit_size(quantity, unit)) return *value * *size;
      warnings_.push_back(
          fmt::format("{} is not used: its unit '{}' is unknown", hdf5::join_path(detector_, path), unit));
    }
    return std::nullopt;
  }

  /// NeXus allows pixels or a length.
  [[nodiscard]] std::optional<double> beam_pixel(const std::string& path, std::optional<double> pixel_size) const {
    const std::string unit = hdf5::text_attribute(open(path), "units").value_or("");
    if (unit.empty() || unit.starts_with("pix") || unit.starts_with("Pix") || unit == "px") return number({path});
    const auto length = measure(Quantity::length, 1, {path});
    return length && pixel_size > 0 ? std::optional(*length / *pixel_size) : std::nullopt;
  }

  /// Follows NXtransformations. A header can state only a detector that faces the beam squarely.
  void apply_transformations(SeriesHeader& header) const {
    std::string base = detector_;
    std::string step = text({"depends_on"});
    double along_beam = 0;
    for (int count = 0; count < 32 && !step.empty() && step != "."; ++count) {
      const std::string path = hdf5::join_path(base, step);
      const hdf5::Handle field = open(path);
      const auto axis = hdf5::read_numbers(hdf5::try_open_attribute(field, "vector"));
      const bool rotates = hdf5::text_attribute(field, "transformation_type") == "rotation";
      if (rotates && constant(field) != 0.0) {
        warnings_.push_back(fmt::format("the file's geometry is not used, since {} rotates the detector", path));
        header.distance.reset();
        return;
      }
      if (!rotates && axis.size() == 3) along_beam += axis[2] * measure(Quantity::length, 1, {path}).value_or(0);
      base = hdf5::parent_path(path);
      step = hdf5::text_attribute(field, "depends_on").value_or("");
    }
    if (!header.distance && along_beam != 0) header.distance = std::abs(along_beam);
  }

  [[nodiscard]] std::string as_json() const {
    auto fields = nlohmann::json::object();
    for (const char* below : {"detector_information", "acquisition", "acq_parameters", "detectorSpecific", "."}) {
      const hdf5::Handle group = open(below);
      for (const std::string& name : hdf5::member_names(group)) {
        const hdf5::Handle field = hdf5::try_open(group, name);
        if (!hdf5::is_dataset(field) || !hdf5::dataset_shape(field).empty()) continue;
        for (const std::string& value : hdf5::read_texts(field)) fields[name] = value;
        for (const double value : hdf5::read_numbers(field)) {
          const bool whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
          fields[name] = whole ? nlohmann::json(static_cast<std::int64_t>(value)) : nlohmann::json(value);
        }
      }
    }
    return fields.empty() ? "" : fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

 private:
  [[nodiscard]] hdf5::Handle open(const std::string& path) const {
    if (detector_.empty() && !path.starts_with('/')) return {};
    return hdf5::try_open(file_, hdf5::join_path(detector_, path));
  }

  /// A field may repeat its value for each frame. One that varies is no fact about the series.
  static std::optional<double> constant(hdf5::Id field) {
    const auto values = hdf5::read_numbers(field);
    const auto differs = [&](double value) { return !std::isfinite(value) || value != values.front(); };
    if (values.empty() || std::any_of(values.begin(), values.end(), differs)) return std::nullopt;
    return values.front();
  }

  hdf5::Id file_;
  std::string detector_;
  std::vector<std::string>& warnings_;
};

void read_header_geometry(const HeaderFields& fields, const std::string& entry, SeriesHeader& header) {
  header.wavelength =
      fields.measure(Quantity::length, 1e-10,
                     {entry + "/instrument/beam/incident_wavelength", entry + "/sample/beam/incident_wavelength",
                      entry + "/instrument/monochromator/wavelength"});
  if (!header.wavelength) {
    const auto energy = fields.measure(Quantity::energy, 1,
                                       {entry + "/instrument/beam/incident_energy", "detectorSpecific/photon_energy"});
    if (energy > 0) header.wavelength = electronvolt_metres / *energy;
  }
  header.distance = fields.measure(Quantity::length, 1, {"detector_distance", "distance"});
  header.pixel_width = fields.measure(
      Quantity::length, 1, {"x_pixel_size", "detector_information/pixel_size/xsize", "module/fast_pixel_direction"});
  header.pixel_height = fields.measure(
      Quantity::length, 1, {"y_pixel_size", "detector_information/pixel_size/ysize", "module/slow_pixel_direction"});
  header.beam_column = fields.beam_pixel("beam_center_x", header.pixel_width);
  header.beam_row = fields.beam_pixel("beam_center_y", header.pixel_height);
  header.sensor_thickness = fields.measure(Quantity::length, 1, {"sensor_thickness"});
  fields.apply_transformations(header);
}

}  // namespace

std::string find_detector(hdf5::Id file, const Layout& layout) {
  const auto is_detector = [&](const std::string& path) {
    return hdf5::text_attribute(hdf5::try_open(file, path), "NX_class") == "NXdetector";
  };
  std::string path = layout.path;
  for (int step = 0; step < 8 && !path.empty(); ++step) {
    if (is_detector(hdf5::parent_path(path))) return hdf5::parent_path(path);
    path = hdf5::soft_link_target(file, path).value_or("");
  }
  const std::string instrument = layout.entry() + "/instrument";
  // Of several detectors, the one called just that goes with the entry's main data.
  const std::string group = layout.group == layout.entry() + "/data" ? "detector" : hdf5::last_name(layout.group);
  for (const std::string& name : {hdf5::last_name(layout.path), group}) {
    if (hdf5::is_group(hdf5::try_open(file, hdf5::join_path(instrument, name))))
      return hdf5::join_path(instrument, name);
  }
  std::vector<std::string> names = hdf5::member_names(hdf5::try_open(file, instrument));
  std::erase_if(names, [&](const std::string& name) { return !is_detector(hdf5::join_path(instrument, name)); });
  return names.size() == 1 ? hdf5::join_path(instrument, names.front()) : "";
}

SeriesHeader read_header(const FileContext& context, std::vector<std::string>& warnings) {
  const Layout& layout = context.layout;
  const HeaderFields fields(context.file, context.detector, warnings);
  SeriesHeader header{
      .detector = fields.text({"description", "detector_information/model"}),
      .serial_number = fields.text({"serial_number", "detector_number"}),
      .shape = layout.shape,
      .expected_frames = layout.size(),
      .channels = read_channels(context, warnings),
      .sensor_material = fields.text({"sensor_material"}),
      .exposure = fields.measure(Quantity::time, 1,
                                 {"count_time", "acquisition/exposure_time", "acq_parameters/acq_expo_time"}),
      .frame_time = fields.measure(Quantity::time, 1, {"frame_time"}),
      .fields_json = fields.as_json(),
  };
  read_header_geometry(fields, layout.entry(), header);

  const std::string channel = layout.channels.front() + "_channel/";
  const auto saturation = fields.number({"saturation_value", "detectorSpecific/countrate_correction_count_cutoff"});
  if (saturation >= 1 && saturation < 0x1p32) header.saturation = static_cast<std::uint32_t>(*saturation);
  if (const auto applied =
          fields.number({"flatfield_correction_applied", "flatfield_applied", channel + "flatfield_applied"})) {
    header.flatfield_applied = *applied != 0;
  }
  return header;
}

}  // namespace ringstream::frames
