#include "simulate/powder.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ringstream {
namespace {

/// The sum of |F|² over the reflections of the fluorite structure, by h² + k² + l², with F(111) as 1.
std::vector<double> fluorite_ring_weights(int most_index) {
  constexpr double oxygen_pair = 0.24;
  std::vector<double> weights(most_index * most_index + 1);
  for (int h = -most_index; h <= most_index; ++h) {
    for (int k = -most_index; k <= most_index; ++k) {
      for (int l = -most_index; l <= most_index; ++l) {
        const std::size_t square = h * h + k * k + l * l;
        const bool face_centred = (h + k) % 2 == 0 && (h + l) % 2 == 0;
        if (!face_centred || square == 0 || square >= weights.size()) continue;
        const double oxygen = (h + k + l) % 4 == 0 ? oxygen_pair : -oxygen_pair;
        const double factor = h % 2 == 0 ? 1 + oxygen : 1;
        weights[square] += factor * factor;
      }
    }
  }
  return weights;
}

}  // namespace

std::vector<double> ceria_profile(double lattice, double ring_sigma, double q_max, std::size_t points) {
  // In 1/nm. With these, frames compress about as real powder frames of the same mean count do.
  constexpr double background_decay = 60;
  constexpr double ring_decay = 70;
  constexpr double ring_area = 900;

  const double step = q_max / static_cast<double>(points);
  const auto q_at = [step](std::size_t point) { return (static_cast<double>(point) + 0.5) * step; };
  std::vector<double> profile(points);
  for (std::size_t point = 0; point < points; ++point) profile[point] = 0.1 + std::exp(-q_at(point) / background_decay);

  const double q_100 = 2 * std::numbers::pi / lattice;
  const std::vector<double> weights = fluorite_ring_weights(static_cast<int>(q_max / q_100) + 1);
  for (std::size_t square = 1; square < weights.size(); ++square) {
    if (weights[square] == 0) continue;
    const double centre = q_100 * std::sqrt(static_cast<double>(square));
    const double area = ring_area * weights[square] * std::exp(-centre / ring_decay) / (centre * centre);
    const double height = area / (ring_sigma * std::sqrt(2 * std::numbers::pi));
    const auto first = static_cast<std::size_t>(std::max(0.0, (centre - 6 * ring_sigma) / step));
    for (std::size_t point = first; point < points && q_at(point) < centre + 6 * ring_sigma; ++point) {
      const double offset = (q_at(point) - centre) / ring_sigma;
      profile[point] += height * std::exp(-offset * offset / 2);
    }
  }
  return profile;
}

}  // namespace ringstream
