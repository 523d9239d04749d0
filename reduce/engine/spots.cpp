#include "reduce/engine/spots.hpp"

#include <functional>

#include "reduce/engine/spot_rule.hpp"

namespace ringstream {
namespace {

float least_float_from(double bound) {
  const auto nearest = static_cast<float>(bound);
  return nearest < bound ? std::nextafter(nearest, INFINITY) : nearest;
}

}  // namespace

FrameSpots::FrameSpots(std::vector<Spot> found, std::uint32_t most) : count(static_cast<std::uint32_t>(found.size())) {
  if (count <= most) {
    listed = std::move(found);
    return;
  }
  std::vector<float> intensities(count);
  std::ranges::transform(found, intensities.begin(), &Spot::intensity);
  std::ranges::nth_element(intensities, intensities.begin() + most, std::greater{});
  const float best_omitted = intensities[most];
  auto equals = std::ranges::count(std::span(intensities).first(most), best_omitted);
  listed.reserve(most);
  for (const Spot& spot : found) {
    if (spot.intensity > best_omitted || (spot.intensity == best_omitted && equals-- > 0)) listed.push_back(spot);
  }
}

SpotRule::SpotRule(const SpotSearch& wanted, const ValidValues& values)
    : search(wanted),
      valid(values),
      smallest(static_cast<std::int64_t>(std::clamp(values.smallest, -0x1p40, 0x1p40))),
      largest(static_cast<std::int64_t>(std::clamp(values.largest, -0x1p40, 0x1p40))),
      smallest_float(least_float_from(values.smallest)),
      largest_float(-least_float_from(-values.largest)),
      scale(values.type == DataType::float32 ? std::ldexp(64.0F, -std::clamp(std::ilogb(wanted.gain), -120, 120)) : 1),
      photon(wanted.gain * scale),
      margin(photon * wanted.threshold * wanted.threshold / 4),
      rough_margin(static_cast<float>(0.998 * margin)) {
  std::ranges::transform(values.markers, markers.begin(), [](double marker) {
    return static_cast<float>(marker) == marker ? static_cast<float>(marker) : NAN;
  });
}

}  // namespace ringstream
