#include "storage/frames/file_geometry.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "protocol/detector_pose.hpp"
#include "storage/hdf5/read.hpp"

namespace ringstream::frames {
namespace {

constexpr double electronvolt_metres = 1.2398419843320026e-6;

std::optional<double> finite_reading(const Readings& readings, std::uint64_t frame) {
  const double value = readings.at(frame);
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

/// With weights beside them the values are a spectrum, such as a tube's two lines, and not one for each frame.
std::optional<Readings> mean_of_spectrum(const MetadataFields& fields, const std::string& path) {
  std::vector<double> weights = hdf5::read_numbers(fields.open(path + "_weights"));
  if (weights.empty()) weights = hdf5::read_numbers(fields.open(path + "_weight"));
  const std::vector<double> lines = hdf5::read_numbers(fields.open(path));
  if (lines.size() < 2 || weights.size() != lines.size()) return std::nullopt;
  const double mean = std::inner_product(lines.begin(), lines.end(), weights.begin(), 0.0) /
                      std::accumulate(weights.begin(), weights.end(), 0.0);
  const auto unit = fields.unit_of(path, Quantity::length, assumed_wavelength_unit, mean);
  return unit ? std::optional(Readings{{mean * *unit}}) : std::nullopt;
}

Readings read_wavelength(const MetadataFields& fields) {
  const std::string entry = fields.context().layout.entry();
  const auto is_set = [](const std::optional<Readings>& found) {
    return found && !std::ranges::all_of(found->values, [](double value) { return value <= 0; });
  };
  for (const char* path : {"/instrument/beam/incident_wavelength", "/sample/beam/incident_wavelength",
                           "/instrument/monochromator/wavelength"}) {
    auto found = mean_of_spectrum(fields, entry + path);
    if (!found) found = fields.readings(Quantity::length, assumed_wavelength_unit, {entry + path});
    if (is_set(found)) return *std::move(found);
  }
  for (const std::string& path :
       {entry + "/instrument/beam/incident_energy", entry + "/sample/beam/incident_energy",
        entry + "/instrument/monochromator/energy", std::string("detectorSpecific/photon_energy")}) {
    auto found = fields.readings(Quantity::energy, assumed_energy_unit, {path});
    if (!is_set(found)) continue;
    for (double& value : found->values) value = electronvolt_metres / value;
    return *std::move(found);
  }
  return {};
}

/// NeXus allows pixels or a length.
Readings read_beam_pixel(const MetadataFields& fields, const std::string& path, std::optional<double> pixel_size) {
  const std::string unit = hdf5::text_attribute(fields.open(path), "units").value_or("");
  const bool is_length = unit_size(Quantity::length, unit).has_value();
  Readings found =
      fields.readings(is_length ? Quantity::length : Quantity::pixels, always_unit(1), {path}).value_or(Readings{});
  if (!is_length) return found;
  if (!(pixel_size > 0)) return {};
  for (double& value : found.values) value /= *pixel_size;
  return found;
}

std::vector<std::string> module_paths(const MetadataFields& fields) {
  std::vector<std::string> paths;
  for (const std::string& name : hdf5::member_names(fields.open("."))) {
    if (fields.open(name + "/fast_pixel_direction").valid()) {
      paths.push_back(hdf5::join_path(fields.context().detector, name));
    }
  }
  return paths;
}

/// Where the frame's first pixel would be if the whole frame lay in the module's plane.
std::optional<DetectorPose> frame_pose_of(const MetadataFields& fields, const std::string& module,
                                          const DetectorChain& chain, SeriesHeader header) {
  chain.place(0, header);
  auto pose = pose_in(header);
  const std::vector<double> origin = hdf5::read_numbers(fields.open(module + "/data_origin"));
  if (!pose || origin.size() != 2 || !header.pixel_width || !header.pixel_height) return std::nullopt;
  pose->corner = moved(moved(pose->corner, pose->slow, -origin[0] * *header.pixel_height), pose->fast,
                       -origin[1] * *header.pixel_width);
  return pose;
}

}  // namespace

FileGeometry::FileGeometry(const MetadataFields& fields) : wavelength_(read_wavelength(fields)) {
  const std::vector<std::string> modules = module_paths(fields);
  const std::string module = modules.empty() ? "module" : modules.front();
  pixel_width_ =
      fields.measure(Quantity::length, assumed_pixel_unit,
                     {"x_pixel_size", "detector_information/pixel_size/xsize", module + "/fast_pixel_direction"});
  pixel_height_ =
      fields.measure(Quantity::length, assumed_pixel_unit,
                     {"y_pixel_size", "detector_information/pixel_size/ysize", module + "/slow_pixel_direction"});
  const bool pixel_in_metres = pixel_width_ && pixel_width_ == fields.number({"x_pixel_size"});
  const AssumedUnit length_unit = assumed_distance_unit(pixel_in_metres);
  distance_ = fields.readings(Quantity::length, length_unit, {"detector_distance", "distance"}).value_or(Readings{});
  beam_column_ = read_beam_pixel(fields, "beam_center_x", pixel_width_);
  beam_row_ = read_beam_pixel(fields, "beam_center_y", pixel_height_);
  orientation_ = hdf5::read_numbers(fields.open("geometry/orientation/value"));
  translation_ = hdf5::read_numbers(fields.open("geometry/translation/distances"));
  try {
    read_chain(fields, length_unit);
  } catch (const InputError& error) {
    // It matters only to those who have no calibration.
    error_ = error.what();
  }
  if (!chain_ || !chain_->has_arm()) read_arm(fields);
  warn_of_other_beam_centre(fields);
}

void FileGeometry::read_chain(const MetadataFields& fields, const AssumedUnit& length_unit) {
  const std::vector<std::string> modules = module_paths(fields);
  const auto is_first = [&](const std::string& module) {
    return std::ranges::all_of(hdf5::read_numbers(fields.open(module + "/data_origin")),
                               [](double index) { return index == 0; });
  };
  const auto first = std::ranges::find_if(modules, is_first);
  if (first == modules.end() && !modules.empty()) throw InputError("no module starts at the frame's first pixel");
  const DetectorChain chain(fields, modules.empty() ? "" : *first, length_unit);
  if (!chain.empty()) chain_ = chain;
  if (modules.size() < 2) return;

  SeriesHeader stated;
  describe_stated(0, stated);
  const auto whole = frame_pose_of(fields, *first, chain, stated);
  const Shape shape = fields.context().layout.shape;
  for (const std::string& module : modules) {
    const auto part = frame_pose_of(fields, module, DetectorChain(fields, module, length_unit), stated);
    const auto pixels_apart = [&] {
      return length_of(moved(part->corner, whole->corner, -1)) / *pixel_width_ +
             length_of(moved(part->fast, whole->fast, -1)) * static_cast<double>(shape.columns) +
             length_of(moved(part->slow, whole->slow, -1)) * static_cast<double>(shape.rows);
    };
    if (whole && part && pixels_apart() < 0.5) continue;
    throw InputError("the detector's modules, such as {}, do not lie on one grid of pixels", module);
  }
}

void FileGeometry::read_arm(const MetadataFields& fields) {
  const AssumedUnit degrees = always_unit(std::numbers::pi / 180);
  for (const char* path : {"transformations/two_theta", "goniometer/two_theta", "goniometer/two_theta_start"}) {
    const auto angles = fields.readings(Quantity::angle, degrees, {path});
    if (!angles) continue;
    arm_ = *angles;
    arm_axis_ = nonzero_vector(hdf5::read_numbers(hdf5::try_open_attribute(fields.open(path), "vector")));
    return;
  }
  arm_ = {{fields.measure(Quantity::angle, degrees, {"polar_angle"}).value_or(0)}};
}

/// NXmx has the chain win, but it is the beam centre that people correct by hand.
void FileGeometry::warn_of_other_beam_centre(const MetadataFields& fields) const {
  SeriesHeader stated;
  SeriesHeader placed;
  describe_stated(0, stated);
  describe(0, placed);
  if (placed.pose || !way_to_beam_centre(stated, {}) || !way_to_beam_centre(placed, {})) return;
  if (std::hypot(*placed.beam_column - *stated.beam_column, *placed.beam_row - *stated.beam_row) <= 1) return;
  fields.warn(
      fmt::format("its beam centre is {:.1f}, {:.1f}, but by the detector's translations, which count, {:.1f}, {:.1f}",
                  *stated.beam_column, *stated.beam_row, *placed.beam_column, *placed.beam_row));
}

bool FileGeometry::detector_moves() const {
  return distance_.vary() || beam_column_.vary() || beam_row_.vary() || arm_.vary() || (chain_ && chain_->varies());
}

void FileGeometry::describe_stated(std::uint64_t frame, SeriesHeader& header) const {
  header.wavelength = finite_reading(wavelength_, frame);
  if (!(header.wavelength > 0)) header.wavelength.reset();
  header.pixel_width = pixel_width_;
  header.pixel_height = pixel_height_;
  header.distance = finite_reading(distance_, frame);
  header.beam_column = finite_reading(beam_column_, frame);
  header.beam_row = finite_reading(beam_row_, frame);
  header.pose.reset();
  header.tilt.reset();
  header.geometry_error = error_;
}

void FileGeometry::describe(std::uint64_t frame, SeriesHeader& header) const {
  describe_stated(frame, header);
  if (chain_) {
    chain_->place(frame, header);
  } else {
    orient_detector(header, orientation_, translation_);
  }
  swing_detector(header, arm_.at(frame), arm_axis_);
}

}  // namespace ringstream::frames
