#include "storage/nexus/gsas_copy.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "reduce/geometry/units.hpp"
#include "storage/nexus/description.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {
namespace {

/// Slices of 5°, as texture analysis uses. A finer cake is an image, and not for refinement.
constexpr std::size_t most_refined_slices = 72;

/// The frame numbers, and intensities that are all finite, with their errors.
std::vector<Array> weighted_rows(const Patterns& patterns) {
  Array intensity = *find_array(patterns, "intensity");
  const auto given = intensity.data.as<const float>();
  const Array* sigma = find_array(patterns, "sigma");
  const auto given_errors = sigma == nullptr ? std::span<const float>() : sigma->data.as<const float>();

  Array weights = intensity;
  weights.name = "sigma";
  const Buffer filled = Buffer::allocate(given.size_bytes());
  weights.data = Buffer::allocate(given.size_bytes());
  const auto values = filled.as<float>();
  const auto errors = weights.data.as<float>();
  for (std::size_t bin = 0; bin < given.size(); ++bin) {
    // The root is what GSAS-II assumes itself, but it would give an intensity of zero an infinite weight.
    const float error = sigma == nullptr ? std::sqrt(std::max(given[bin], 0.0F)) : given_errors[bin];
    values[bin] = std::isfinite(given[bin]) ? given[bin] : 0;
    errors[bin] = std::isfinite(given[bin]) && std::isfinite(error) ? error : 0;
  }
  intensity.data = filled;
  return {*find_array(patterns, "frame"), std::move(intensity), std::move(weights)};
}

/// Whether the series is short or slow. Nobody refines the frames of any other one by one, and its disk is busy.
bool is_cheap_to_copy(const OutputDescription& output, const SeriesStart& series) {
  constexpr double most_bytes = 100e6;
  constexpr double most_bytes_a_second = 2e6;
  const std::vector<std::size_t>& shape = find_array(output.layout, "intensity")->shape;
  const double row_bytes = std::accumulate(shape.begin() + 1, shape.end(), 2.0 * sizeof(float), std::multiplies());
  const double frame_time = series.header->frame_time.value_or(series.header->exposure.value_or(0));
  return (series.expected && static_cast<double>(*series.expected) * row_bytes <= most_bytes) ||
         row_bytes <= most_bytes_a_second * frame_time;
}

}  // namespace

std::optional<OutputDescription> GsasCopy::describe(const OutputDescription& output, std::optional<double> wavelength,
                                                    const SeriesStart* live_series) {
  if (!nxazint_definition(output.layout)) return std::nullopt;
  const Unit& unit = find_unit(output.layout.unit);
  const Array* azimuth = find_array(output.layout, "azimuth");
  if (unit.quantity != Quantity::two_theta && !wavelength) return std::nullopt;
  // Whoever asks for 2θ does diffraction. In q, a fine cake is too large to be copied just in case.
  if (unit.quantity != Quantity::two_theta && azimuth != nullptr && azimuth->shape.front() > most_refined_slices) {
    return std::nullopt;
  }
  if (live_series != nullptr && output.row_per_frame && !is_cheap_to_copy(output, *live_series)) return std::nullopt;

  Array radial = *find_array(output.layout, "radial");
  radial.unit = "2th_deg";
  std::vector<double> angles;
  for (const double position : radial.data.as<const double>()) {
    angles.push_back(convert_position(position, unit, find_unit(radial.unit), wavelength));
    if (!std::isfinite(angles.back())) return std::nullopt;
  }
  radial.data = Buffer::copy_of<double>(angles);

  OutputDescription copy{.layout = {.arrays = weighted_rows(output.layout)}, .row_per_frame = output.row_per_frame};
  copy.layout.arrays.push_back(std::move(radial));
  if (azimuth != nullptr) copy.layout.arrays.push_back(*azimuth);
  return copy;
}

GsasCopy::GsasCopy(hdf5::Id subentry, const OutputDescription& copy, const FrameTable& frames)
    : data_(create_ordered_group(subentry, group_name, "NXcollection"), copy, frames) {}

void GsasCopy::add(const Patterns& patterns) {
  // Whatever cannot be saved here is reported for the output itself.
  data_.add({.arrays = weighted_rows(patterns)});
}

}  // namespace ringstream::nexus
