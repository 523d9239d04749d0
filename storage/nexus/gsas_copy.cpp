#include "storage/nexus/gsas_copy.hpp"

#include <algorithm>
#include <cmath>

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

  std::vector<float> values(given.size());
  std::vector<float> errors(given.size());
  for (std::size_t bin = 0; bin < given.size(); ++bin) {
    if (!std::isfinite(given[bin])) continue;
    values[bin] = given[bin];
    // The root is what GSAS-II assumes itself, but it would give an intensity of zero an infinite weight.
    const float error = sigma == nullptr ? std::sqrt(std::max(given[bin], 0.0F)) : given_errors[bin];
    if (std::isfinite(error)) errors[bin] = error;
  }
  Array weights = intensity;
  weights.name = "sigma";
  weights.data = Buffer::copy_of<float>(errors);
  intensity.data = Buffer::copy_of<float>(values);
  return {*find_array(patterns, "frame"), std::move(intensity), std::move(weights)};
}

}  // namespace

std::optional<OutputDescription> GsasCopy::describe(const OutputDescription& output, std::optional<double> wavelength,
                                                    bool live) {
  if (!nxazint_definition(output.layout)) return std::nullopt;
  const Unit& unit = find_unit(output.layout.unit);
  const Array* azimuth = find_array(output.layout, "azimuth");
  if (unit.quantity != Quantity::two_theta && !wavelength) return std::nullopt;
  // Whoever asks for 2θ does diffraction. In q, a cake is too large to be copied just in case.
  if (unit.quantity != Quantity::two_theta && azimuth != nullptr &&
      (live || azimuth->shape.front() > most_refined_slices)) {
    return std::nullopt;
  }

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
