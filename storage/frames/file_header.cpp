#include "storage/frames/file_header.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>
#include <limits>

#include "storage/frames/stored_frame.hpp"
#include "storage/hdf5/read.hpp"

namespace ringstream::frames {
namespace {

/// The detector's limit, or else the widest of its channels' limits.
template <typename Narrower>
std::optional<double> valid_limit(const MetadataFields& fields, const std::string& name, Narrower narrower) {
  if (const auto own = fields.number({name})) return own;
  std::optional<double> widest;
  for (const std::string& channel : fields.context().layout.channels) {
    const auto limit = fields.number({fmt::format("{}_channel/{}", channel, name)});
    if (limit && (!widest || narrower(*widest, *limit))) widest = limit;
  }
  return widest;
}

/// The engines know the markers of an unsigned type's own depth. Those of a detector whose integers were stored in a
/// wider type, or clipped to a signed one, are shut out by the saturation value.
void exclude_converted_markers(DataType stored, int depth, SeriesHeader& header) {
  visit_type(stored, [&]<typename Stored>(Stored /*zero*/) {
    using Limits = std::numeric_limits<Stored>;
    if (!Limits::is_integer || (!Limits::is_signed && Limits::digits <= depth)) return;
    const auto largest = static_cast<std::uint32_t>(std::ldexp(1.0, std::min(depth, Limits::digits)) - 3);
    header.saturation = std::min(header.saturation.value_or(largest), largest);
  });
}

void read_valid_range(const MetadataFields& fields, SeriesHeader& header) {
  auto saturation = valid_limit(fields, "saturation_value", std::less());
  if (!saturation) saturation = fields.number({"detectorSpecific/countrate_correction_count_cutoff"});
  if (saturation >= 1 && saturation < 0x1p32) header.saturation = static_cast<std::uint32_t>(*saturation);
  header.underload = valid_limit(fields, "underload_value", std::greater());
  // Such as a -1 that was stored without its sign.
  if (header.underload >= std::min<double>(header.saturation.value_or(UINT16_MAX), UINT16_MAX)) {
    fields.warn(fmt::format("its underload_value of {} is not used: no count would be valid", *header.underload));
    header.underload.reset();
  }
  // Not `bit_depth_readout`: a detector sums several readouts into one deeper image.
  const auto depth = fields.number({"bit_depth_image", "detectorSpecific/bit_depth_image"});
  if (depth == 8 || depth == 16 || depth == 32) {
    header.bit_depth = static_cast<std::uint32_t>(*depth);
    exclude_converted_markers(fields.context().layout.stored_type, static_cast<int>(*depth), header);
  }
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

SeriesHeader read_header(const MetadataFields& fields) {
  const Layout& layout = fields.context().layout;
  const std::string channel = layout.channels.front() + "_channel/";
  const std::string attributes = layout.entry() + "/instrument/NDAttributes/";
  SeriesHeader header{
      .detector = fields.text(
          {"description", "detector_information/model", "model", attributes + "Model", attributes + "CameraModel"}),
      .serial_number = fields.text({"serial_number", "detector_number"}),
      .shape = layout.shape,
      .pixel_type = pixel_type_for(layout.stored_type),
      .expected_frames = layout.size(),
      .sensor_thickness = fields.measure(Quantity::length, assumed_pixel_unit, {"sensor_thickness"}),
      .sensor_material = fields.text({"sensor_material"}),
      .exposure = fields.measure(Quantity::time, always_unit(1),
                                 {"count_time", "acquisition/exposure_time", "acq_parameters/acq_expo_time"}),
      .frame_time = fields.measure(Quantity::time, always_unit(1), {"frame_time"}),
      .flatfield_applied =
          fields.flag({"flatfield_correction_applied", "flatfield_applied", channel + "flatfield_applied"}),
      .mask_applied = fields.flag({"pixel_mask_applied", channel + "pixel_mask_applied"}),
      .mask_to_zero = fields.flag({"mask_to_zero", "detectorSpecific/mask_to_zero"}),
      .fields_json = fields.as_json(),
  };
  read_valid_range(fields, header);
  return header;
}

bool is_by_dectris(const SeriesHeader& header) {
  std::string description = header.detector;
  for (char& letter : description) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(std::initializer_list<const char*>{"dectris", "eiger", "pilatus"},
                             [&](const char* word) { return description.find(word) != std::string::npos; });
}

}  // namespace ringstream::frames
