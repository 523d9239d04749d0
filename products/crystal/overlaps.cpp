#include "products/crystal/overlaps.hpp"

#include <algorithm>
#include <utility>

namespace ringstream::crystal {
namespace {

/// The share of a line's area that a peak has which pulls it by each of the `pull_sizes`.
constexpr PullChances pulling_shares{0.03, 0.15, 0.55};

struct BlendSums {
  BlendSums(const PawleyFit& fit, const PawleyFit::Blend& blend) : sigma(fit.area_sigma(blend, 0)) {
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend)) {
      area += peak.now.area;
      if (peak.line != nullptr) strength += peak.line->strength;
    }
  }

  [[nodiscard]] bool is_missing(double scale) const { return area + 3 * sigma < 0.1 * scale * strength; }

  double area = 0;
  double strength = 0;
  double sigma;
};

}  // namespace

void Overlaps::loosen(PawleyFit& fit) {
  fit.holds_strain = true;
  for (PawleyFit::Blend& blend : fit.blends) {
    const BlendSums sums(fit, blend);
    if (blend.foreign || !(sums.area > 4 * sums.sigma)) continue;
    blend.loose = true;
    blend.offset_room = 0.2 * fit.peaks()[blend.first].now.width;
    blend.broadening_room = 0.1 * fit.peaks()[blend.first].now.width;
  }
}

void Overlaps::find_usual_scale(const PawleyFit& fit) {
  // The median, in which strong lines count for more.
  scales_.clear();
  double whole = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    const BlendSums sums(fit, blend);
    if (blend.foreign || !(sums.area > 3 * sums.sigma)) continue;
    whole += scales_.emplace_back(sums.area / sums.strength, std::sqrt(sums.strength)).second;
  }
  std::ranges::sort(scales_);
  usual_scale_ = 0;
  double passed = 0;
  for (const auto& [scale, weight] : scales_) {
    if (2 * passed < whole) usual_scale_ = std::max(scale, 0.0);
    passed += weight;
  }
}

/// Before their positions and widths are looked at.
void Overlaps::state_chances(const PawleyFit& fit, const Phase& phase, double span) {
  // Other phases have peaks under the lines about as often as between them. Even where none is seen there may be one.
  const auto foreign = static_cast<double>(std::ranges::count(fit.blends, true, &PawleyFit::Blend::foreign));
  double covered = 0;
  double reached = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign) continue;
    const std::span<const PawleyFit::Peak> lines = fit.peaks_of(blend);
    const double from = std::max(lines.front().now.centre - 0.7 * lines.front().now.width, reached);
    reached = lines.back().now.centre + 0.7 * lines.back().now.width;
    covered += reached - from;
  }
  cover_ = std::min(covered / span, 1.0) * std::min(foreign / 4, 1.0);
  const double density = (foreign + 0.1) / std::max(span - covered, 0.15 * span);
  std::size_t index = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign || !blend.loose) continue;
    // A line that is far stronger than it should be is likely to be mostly another's.
    const BlendSums sums(fit, blend);
    const double excess = sums.area / ((phase.knows_atoms() ? 1.3 : 1.7) * usual_scale_ * sums.strength + sums.sigma);
    PullChances& chances = widths_[index].chances;
    for (std::size_t size = 0; size < chances.size(); ++size) {
      // The fainter a peak, the further off it can lie and not be noticed.
      const double clarity = pulling_shares[size] * sums.area / (12 * sums.sigma);
      const double window = (0.3 + 3 / (1 + clarity * clarity)) * widths_[index].width;
      chances[size] = density * window / (1 + 3 * density * window);
    }
    const double odds = chances.back() * std::clamp(excess * excess * excess, 0.4, 30.0);
    chances.back() = std::min(odds / (1 + odds), 0.9 - chances[0] - chances[1]);
    positions_[index++].chances = chances;
  }
}

bool Overlaps::tighten(PawleyFit& fit, const Phase& phase, double span) {
  fit.find_departures(positions_, widths_);
  find_usual_scale(fit);
  state_chances(fit, phase, span);
  consensus_.find(widths_, 3, 0.3);
  for (std::size_t index = 0; index < positions_.size(); ++index) {
    // A peak that has the right width may still be another's altogether.
    PullChances& chances = positions_[index].chances;
    for (std::size_t size = 0; size < chances.size(); ++size) {
      chances[size] = std::max(0.5 * chances[size], 0.9 * widths_[index].chances[size]);
    }
  }
  consensus_.find(positions_, phase.freedom(), 0.03);

  const auto room_of = [](const Departure& one) { return std::sqrt(one.doubt + 1e-3 * one.variance); };
  const auto changes = [](const Departure& one, double room) {
    const double ratio = (one.variance + one.doubt) / (one.variance + room * room);
    return ratio > 3 || 3 * ratio < 1;
  };
  // How the lines of a blend lie among each other tells of the strain too, unless a further peak is among them.
  const auto is_spoilt = [&](const PawleyFit::Blend& blend, std::size_t at) {
    const auto [small, middling, large] = positions_[at].chances;
    return blend.size() > 1 && small + middling + large > 0.6 && positions_[at].doubt > 2 * positions_[at].variance;
  };
  bool changed = std::exchange(fit.holds_strain, false);
  std::size_t index = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign || !blend.loose) continue;
    changed = changed || changes(positions_[index], blend.offset_room) || is_spoilt(blend, index) != blend.detached;
    ++index;
  }
  if (!changed) return false;
  index = 0;
  for (PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign || !blend.loose) continue;
    fit.set_detached(blend, is_spoilt(blend, index));
    blend.offset_room = blend.detached ? 0.3 * positions_[index].width : room_of(positions_[index]);
    blend.broadening_room = room_of(widths_[index++]);
  }
  return true;
}

double Overlaps::agreement_beyond(double scatter, std::size_t freedom) const {
  // Real lines agree no better than this, and those that do could be some lines of another phase.
  constexpr double least_scatter = 0.004;
  std::vector<double> gains;
  for (const Departure& one : positions_) {
    const double assumed = one.variance + std::pow(scatter * one.width, 2);
    const double found = one.variance + one.doubt + std::pow(least_scatter * one.width, 2);
    gains.push_back(std::max(0.5 * std::log(assumed / found), -0.5));
  }
  // Any cell can be made to agree with as many lines as it has free numbers.
  std::ranges::sort(gains);
  gains.resize(gains.size() - std::min(freedom, gains.size()));
  return std::accumulate(gains.begin(), gains.end(), 0.0);
}

bool Overlaps::shows_one_zone(const PawleyFit& fit) const {
  if (std::ranges::count(fit.blends, true, &PawleyFit::Blend::foreign) < 3) return false;
  // Of the blends outside each zone.
  std::array<int, 13> seen{};
  std::array<int, 13> missing{};
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign) continue;
    const BlendSums sums(fit, blend);
    std::uint32_t zones = 0;
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend)) zones |= peak.line->zones;
    for (std::size_t zone = 0; zone < seen.size(); ++zone) {
      if ((zones >> zone & 1U) != 0) continue;
      if (sums.is_missing(usual_scale_)) {
        ++missing[zone];
      } else if (sums.area > 3 * sums.sigma) {
        ++seen[zone];
      }
    }
  }
  for (std::size_t zone = 0; zone < seen.size(); ++zone) {
    if (seen[zone] <= 1 && missing[zone] > 0 && missing[zone] >= seen[zone]) return true;
  }
  return false;
}

bool Overlaps::shows_a_third(const PawleyFit& fit) const {
  // Of the blends that the smaller cell lacks. Each may be too faint to be missed by itself.
  struct Rest {
    double area = 0;
    double variance = 0;
    double strength = 0;
  };
  std::array<Rest, 13> rests{};
  double strength = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    const BlendSums sums(fit, blend);
    if (blend.foreign || !std::isfinite(sums.sigma)) continue;
    strength += sums.strength;
    std::uint32_t thirds = 0;
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend)) thirds |= peak.line->thirds;
    for (std::size_t zone = 0; zone < rests.size(); ++zone) {
      if ((thirds >> zone & 1U) != 0) continue;
      rests[zone].area += sums.area;
      rests[zone].variance += sums.sigma * sums.sigma;
      rests[zone].strength += sums.strength;
    }
  }
  return std::ranges::any_of(rests, [&](const Rest& rest) {
    return rest.strength > 0.35 * strength &&
           rest.area + 2 * std::sqrt(rest.variance) < 0.1 * usual_scale_ * rest.strength;
  });
}

double Overlaps::excuses(const PawleyFit& fit, const Phase& phase) const {
  double cost = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    const BlendSums sums(fit, blend);
    if (!std::isfinite(sums.sigma)) continue;
    const double clarity = std::max(sums.area / sums.sigma, 1.0);
    if (blend.foreign) {
      // It could have been anywhere, and had any width.
      cost += 2 + 2 * std::log(7 * clarity * (1 + clarity / 5));
      continue;
    }
    const double expected = usual_scale_ * sums.strength;
    const double variance = sums.sigma * sums.sigma + std::pow((phase.knows_atoms() ? 0.3 : 0.6) * expected, 2);
    cost += 4 * std::log(1 + std::pow(sums.area - expected, 2) / (3 * variance));
  }
  for (const Departure& one : positions_) cost += 2 * std::log(1 + one.doubt / one.variance);
  for (const Departure& one : widths_) cost += std::log(1 + one.doubt / one.variance);
  return cost;
}

Overlaps::Tally Overlaps::tally(const PawleyFit& fit) const {
  Tally tally;
  double foreign = 0;
  std::size_t index = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    const BlendSums sums(fit, blend);
    if (blend.foreign) {
      foreign += sums.area;
      continue;
    }
    PullChances chances = blend.loose ? positions_[index++].chances : PullChances{};
    // With no other phase in sight, only a line that gives it away has one under it.
    if (!fit.blends.back().foreign && chances[0] + chances[1] + chances[2] < 0.5) chances = {};
    double mean = 0;
    double square = 0;
    for (std::size_t size = 0; size < chances.size(); ++size) {
      mean += chances[size] * pulling_shares[size];
      square += 1.4 * chances[size] * pulling_shares[size] * pulling_shares[size];
    }
    tally.area += sums.area * (1 - mean);
    tally.area_variance += sums.area * sums.area * (square - mean * mean);
    tally.strength += sums.strength;
    if (sums.is_missing(usual_scale_)) tally.missing += sums.strength;
    for (std::size_t peak = 0; peak < blend.size(); ++peak) {
      if (!(fit.peaks_of(blend)[peak].now.area > 3 * fit.area_sigma(blend, peak))) continue;
      ++(chances[1] + chances[2] < 0.7 ? tally.holding : tally.pulled);
    }
  }
  // Among crowded lines, other phases' peaks can be shared out without a trace.
  // The more that happens, the fewer are seen, so those only tell whether that phase is strong enough.
  const double hidden = 0.25 * cover_ * cover_ * std::min(tally.area, 5 * foreign);
  tally.area -= hidden;
  tally.area_variance += hidden * hidden;
  return tally;
}

}  // namespace ringstream::crystal
