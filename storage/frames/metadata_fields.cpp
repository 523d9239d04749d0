#include "storage/frames/metadata_fields.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "storage/frames/frame_values.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

constexpr double no_reading = std::numeric_limits<double>::quiet_NaN();

std::optional<double> constant_in(hdf5::Id field) {
  const auto values = hdf5::read_numbers(field);
  const auto differs = [&](double value) { return !std::isfinite(value) || value != values.front(); };
  if (values.empty() || std::ranges::any_of(values, differs)) return std::nullopt;
  return values.front();
}

/// Their mean, if they differ by no more than the read-back of a monochromator or a motor at rest does.
std::optional<double> value_at_rest(std::vector<double> values) {
  constexpr double largest_jitter = 2e-4;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  const auto [least, most] = std::ranges::minmax(values);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return most - least <= largest_jitter * std::abs(mean) ? std::optional(mean) : std::nullopt;
}

}  // namespace

double Readings::at(std::uint64_t frame) const {
  if (values.size() == 1) return values.front();
  return frame < values.size() ? values[frame] : no_reading;
}

hdf5::Handle MetadataFields::open(const std::string& path) const {
  if (context_.detector.empty() && !path.starts_with('/')) return {};
  return hdf5::try_open(context_.file, hdf5::join_path(context_.detector, path));
}

std::string MetadataFields::text(Paths paths) const {
  for (const std::string& path : paths) {
    if (const auto found = hdf5::read_texts(open(path)); !found.empty()) return found.front();
  }
  return "";
}

std::optional<double> MetadataFields::number(Paths paths) const {
  for (const std::string& path : paths) {
    if (const auto found = constant_in(open(path))) return found;
  }
  return std::nullopt;
}

std::optional<bool> MetadataFields::flag(Paths paths) const {
  const auto value = number(paths);
  return value ? std::optional(*value != 0) : std::nullopt;
}

std::optional<double> MetadataFields::unit_of(const std::string& path, Quantity quantity, const AssumedUnit& assumed,
                                              double value) const {
  const std::string unit = hdf5::text_attribute(open(path), "units").value_or("");
  if (const auto size = unit.empty() ? assumed(std::abs(value)) : unit_size(quantity, unit)) return size;
  const std::string name = hdf5::join_path(context_.detector, path);
  warn(unit.empty() ? fmt::format("{} is not used: it has no unit, and {} fits more than one", name, value)
                    : fmt::format("{} is not used: its unit '{}' is unknown", name, unit));
  return std::nullopt;
}

std::optional<double> MetadataFields::measure(Quantity quantity, const AssumedUnit& assumed, Paths paths) const {
  for (const std::string& path : paths) {
    const auto value = constant_in(open(path));
    if (const auto size = value ? unit_of(path, quantity, assumed, *value) : std::nullopt) return *value * *size;
  }
  return std::nullopt;
}

std::optional<Readings> MetadataFields::readings(Quantity quantity, const AssumedUnit& assumed, Paths paths) const {
  const Layout& layout = context_.layout;
  for (const std::string& path : paths) {
    if (!hdf5::is_dataset(open(path))) continue;
    // NeXus also allows a distance for each pixel, which says nothing of how the frames differ.
    if (hdf5::dataset_shape(open(path)) == std::vector{layout.shape.rows, layout.shape.columns}) continue;
    const std::string name = hdf5::join_path(context_.detector, path);
    std::vector<double> values = read_all_values(context_.tracer, hdf5::file_name_of(context_.file), name);
    const auto first = std::ranges::find_if(values, [](double value) { return std::isfinite(value); });
    if (first == values.end()) continue;
    const double sample = *first;
    const double largest = std::ranges::max(values, {}, [](double one) { return std::isnan(one) ? 0 : std::abs(one); });
    const auto size = unit_of(path, quantity, assumed, std::isfinite(largest) ? largest : sample);
    if (!size) continue;
    if (std::ranges::all_of(values, [&](double value) { return value == sample || !std::isfinite(value); })) {
      return Readings{{sample * *size}};
    }
    if (!layout.has_one_for_each_frame(values.size())) {
      // Such as one reading before the scan and one after it.
      if (const auto steady = value_at_rest(values)) return Readings{{*steady * *size}};
      warn(fmt::format("{} has {} values that differ, for {} frames", name, values.size(), layout.size()));
      return Readings{{no_reading, no_reading}};
    }
    for (double& value : values) value *= *size;
    return Readings{std::move(values)};
  }
  return std::nullopt;
}

std::string MetadataFields::as_json() const {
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

}  // namespace ringstream::frames
