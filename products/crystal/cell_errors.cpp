#include "products/crystal/cell_errors.hpp"

#include <algorithm>

namespace ringstream::crystal {
namespace {

/// Where a blend's lines lie on average, and how the strains move that.
Departure middle_of_blend(std::span<const PawleyFit::Peak> lines, const Strain& strain, double strength) {
  Departure middle;
  for (const PawleyFit::Peak& peak : lines) {
    const double share = peak.line->strength / strength;
    const Strain slope = PawleyFit::position_slope(peak);
    middle.distance += share * peak.line->position(strain);
    for (std::size_t index = 0; index < slope.size(); ++index) middle.slope[index] += share * slope[index];
  }
  return middle;
}

/// In a cell that all but has a higher symmetry, the blends are only a little wider than single lines. That tells how
/// far it is from that symmetry only by its square, and not in which direction.
Covariance doubt_of_splitting(const Covariance& of_fit, const PawleyFit& fit, const Overlaps& overlaps,
                              std::size_t freedom) {
  // The lines about the middles of their blends, those middles, and the square of the sigmas by which blends are wide.
  std::vector<Departure> parts;
  std::vector<Departure> middles;
  double widened = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign || !blend.loose) continue;
    const Departure& width = overlaps.widths()[middles.size()];
    const Departure& position = overlaps.positions()[middles.size()];
    double strength = 0;
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend)) strength += peak.line->strength;
    Departure& middle = middles.emplace_back(middle_of_blend(fit.peaks_of(blend), fit.strain(), strength));
    middle.variance = position.variance + position.doubt;
    if (blend.size() == 1) continue;
    double spread = 0;
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend)) {
      Departure& part = parts.emplace_back(Departure{.distance = middle.distance - peak.line->position(fit.strain()),
                                                     .variance = std::pow(0.01 * width.width, 2),
                                                     .slope = PawleyFit::position_slope(peak)});
      for (std::size_t index = 0; index < freedom; ++index) part.slope[index] -= middle.slope[index];
      spread += part.distance * part.distance * peak.line->strength / strength;
    }
    // The width of all lines takes up most of that.
    widened += 0.25 * std::pow(2.8 * spread / width.width, 2) / (width.variance + width.doubt);
  }
  if (parts.size() < std::max(3 * freedom, middles.size())) return {};
  const Strain closing = Consensus().fit_plainly(parts, freedom, 0.01);
  double before = 0;
  double after = 0;
  double closed = 0;
  double openness = 0;
  for (const Departure& part : parts) {
    before += part.distance * part.distance;
    after += std::pow(part.distance - dot(part.slope, closing), 2);
    closed += std::pow(dot(part.slope, closing), 2);
    openness += dot(part.slope, part.slope);
  }
  // Lines that meet by chance do not all close at one strain.
  if (!(after < 0.2 * before)) return {};
  double resolved = 0;
  for (const Departure& middle : middles) resolved += std::pow(dot(middle.slope, closing), 2) / middle.variance;
  if (resolved > 25) return {};
  // As shares of the square of `closing`: what the fit allows for already, and what the middles leave open.
  const double length = dot(closing, closing);
  double allowed = 0;
  for (std::size_t row = 0; row < freedom; ++row)
    allowed += closing[row] * dot(of_fit[row], closing) / (length * length);
  const double open = 1 / (1 + resolved);
  Covariance doubt{};
  if (openness * length < 1.5 * closed) {
    // There is only one way to open the blends, and the starting cell gives its sign.
    add_outer_product(std::max(open / (1 + widened * widened / 50) - allowed, 0.0), closing, doubt);
    return doubt;
  }
  const double factor = std::max(open - allowed, 0.0) * length * length / closed;
  for (const Departure& part : parts) add_outer_product(factor, part.slope, doubt);
  return doubt;
}

/// Of what the lines tell of the cell, the share that is only the noise of their areas.
double idle_share(const Covariance& covariance, const PawleyFit& fit, std::size_t freedom) {
  double sum = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    const PawleyFit::Peak& peak = fit.peaks()[blend.first];
    if (blend.foreign || (blend.loose && blend.offset_room > 0.1 * peak.now.width)) continue;
    const Strain slope = PawleyFit::position_slope(peak);
    for (std::size_t row = 0; row < freedom; ++row) {
      sum += 2.8 * slope[row] * dot(covariance[row], slope) / (peak.now.width * peak.now.width);
    }
  }
  return sum / static_cast<double>(freedom);
}

}  // namespace

void add_outer_product(double factor, const Strain& strain, Covariance& to) {
  for (std::size_t row = 0; row < strain.size(); ++row) {
    for (std::size_t column = 0; column < strain.size(); ++column)
      to[row][column] += factor * strain[row] * strain[column];
  }
}

Covariance whole_covariance(const Covariance& of_fit, const PawleyFit& fit, const Overlaps& overlaps,
                            std::size_t freedom, std::size_t lines, bool scanned) {
  const double idle = std::min(idle_share(of_fit, fit, freedom), 0.3);
  double factor = 1 / ((1 - idle) * (1 - idle));
  // Under faint lines lie other phases' faint peaks, which nothing gives away. Simulations set this figure.
  factor *= 1 + overlaps.cover() * idle / (idle + 0.008);
  // A scatter that is judged from a few lines may well be larger.
  if (overlaps.consensus().scatter() > 0) factor *= 1 + 1.5 / static_cast<double>(lines - freedom);
  Covariance whole = freedom > 1 && !scanned ? doubt_of_splitting(of_fit, fit, overlaps, freedom) : Covariance{};
  for (std::size_t row = 0; row < freedom; ++row) {
    for (std::size_t column = 0; column < freedom; ++column) {
      whole[row][column] += factor * of_fit[row][column] + overlaps.consensus().indecision()[row][column];
    }
  }
  return whole;
}

AreaChange area_beyond_fit(const PawleyFit& fit, std::span<const Line> lines, double low, double high) {
  AreaChange change;
  double guessed = 0;
  for (const Line& line : lines) {
    const auto fitted = std::ranges::find(fit.peaks(), &line, &PawleyFit::Peak::line);
    const bool counts = line.start >= low && line.start <= high;
    if (!counts && fitted != fit.peaks().end()) change.area -= fitted->now.area;
    if (!counts || fitted != fit.peaks().end()) continue;
    // Areas fall otherwise than strengths do, so near lines tell most.
    double area = 0;
    double strength = 0;
    for (const PawleyFit::Peak& peak : fit.peaks()) {
      if (peak.line == nullptr) continue;
      const double apart = (peak.line->start - line.start) / (0.1 * (high - low));
      const double weight = 1 / (1 + apart * apart * apart * apart);
      area += weight * peak.now.area;
      strength += weight * peak.line->strength;
    }
    const double guess = line.strength * std::max(area / strength, 0.0);
    guessed += guess;
    change.variance += std::pow(0.4 * guess, 2);
  }
  change.area += guessed;
  change.variance += std::pow(0.4 * guessed, 2);
  return change;
}

}  // namespace ringstream::crystal
