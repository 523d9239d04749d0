#include "reduce/engine/spots.hpp"

#include <functional>

#include "reduce/engine/spot_rule.hpp"

namespace ringstream {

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
      scale(values.type == DataType::float32 ? std::ldexp(64.0, -std::ilogb(wanted.gain)) : 1),
      photon(wanted.gain * scale),
      margin(photon * wanted.threshold * wanted.threshold / 4),
      rough_factor(static_cast<float>(3.99 * margin)) {}

}  // namespace ringstream
