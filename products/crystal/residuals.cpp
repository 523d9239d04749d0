#include "products/crystal/residuals.hpp"

#include <algorithm>

#include "products/crystal/pattern.hpp"

namespace ringstream::crystal {
namespace {

/// The ratio of a sum of squares to its mean that chance passes once in 50 times (Wilson and Hilferty).
double chance_limit_of_squares(double freedom) {
  const double variance = 2 / (9 * freedom);
  const double root = 1 - variance + 2.05 * std::sqrt(variance);
  return root * root * root;
}

struct ResidualBump {
  fitting::PseudoVoigt shape;
  double significance = 0;
  /// Its area as a share of what the peaks around it have there.
  double share = 0;
  /// The area of the line beside it, in sigmas.
  double line_clarity = 0;
};

ResidualBump clearest_bump(const PawleyFit& fit, const fitting::Points& points, const PawleyFit::Blend& blend) {
  const std::span<const double> residuals = fit.residuals();
  const std::span<const PawleyFit::Peak> own = fit.peaks_of(blend);
  const double width = own.front().now.width;
  const std::size_t box = std::max<std::size_t>(static_cast<std::size_t>(0.56 * width / blend.least_width), 1);
  const std::size_t first = point_at(points, own.front().now.centre - 2.5 * width);
  const std::size_t end = point_at(points, own.back().now.centre + 2.5 * width);
  // A single count where none is expected is no peak.
  const auto variance_at = [&](std::size_t point) {
    return 1 + std::max(residuals[point], 0.0) * (1 - points.spread[point] * points.spread[point]);
  };
  double sum = 0;
  double variance = 0;
  double clearest = 0;
  std::size_t place = first;
  for (std::size_t point = first; point < end; ++point) {
    sum += residuals[point];
    variance += variance_at(point);
    if (point + 1 < first + box) continue;
    const std::size_t oldest = point + 1 - box;
    if (sum * std::abs(sum) > clearest * variance) {
      clearest = sum * sum / variance;
      place = oldest;
    }
    sum -= residuals[oldest];
    variance -= variance_at(oldest);
  }
  const double shared = 1 + (fit.sharing() - 1) * (1 - 1 / static_cast<double>(box));
  ResidualBump bump{.significance = std::sqrt(clearest / shared) / fit.noise};
  if (bump.significance < 3) return bump;
  const auto in_box = [&](std::span<const double> column) {
    return std::accumulate(&column[place], &column[place] + box, 0.0);
  };
  bump.shape = {.area = 1.2 * width * in_box(residuals) / in_box(points.weight),
                .centre = in_box(points.x) / static_cast<double>(box),
                .width = width};
  double nearby = 0.03 * width * std::abs(fit.background()[place]);
  for (const PawleyFit::Peak& other : fit.peaks()) {
    const double distance = (other.now.centre - bump.shape.centre) / (1.5 * other.now.width);
    nearby += std::abs(other.now.area) * width / (other.now.width * (1 + distance * distance));
  }
  bump.share = bump.shape.area / nearby;
  return bump;
}

}  // namespace

std::vector<fitting::PseudoVoigt> hidden_peaks(const PawleyFit& fit, const fitting::Points& points) {
  std::vector<ResidualBump> bumps;
  double whole = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign) continue;
    ResidualBump& bump = bumps.emplace_back(clearest_bump(fit, points, blend));
    for (const PawleyFit::Peak& peak : fit.peaks_of(blend))
      bump.line_clarity += peak.weight() / fit.area_sigma(blend, 0);
    whole += bump.line_clarity;
  }
  // Real lines never have quite the model's shape, and all that are clear enough leave something.
  std::ranges::sort(bumps, std::greater(), &ResidualBump::share);
  double usual = 0;
  double passed = 0;
  for (const ResidualBump& bump : bumps) {
    if (passed < 0.5 * whole) usual = std::clamp(5 * bump.share, 0.015, 0.25);
    passed += bump.line_clarity;
  }
  std::vector<fitting::PseudoVoigt> hidden;
  for (const ResidualBump& bump : bumps) {
    const auto is_same = [&](const fitting::PseudoVoigt& one) {
      return std::abs(one.centre - bump.shape.centre) < 2 * one.width;
    };
    if (bump.significance > 4 && bump.share > usual && std::ranges::none_of(hidden, is_same)) {
      hidden.push_back(bump.shape);
    }
  }
  return hidden;
}

Scatter scatter_of(const PawleyFit& fit, const fitting::Points& points) {
  double squares = 0;
  double expected = 0;
  double quiet_squares = 0;
  double quiet_expected = 0;
  double quiet = 0;
  const std::span<const double> residuals = fit.residuals();
  for (std::size_t point = 0; point < points.size; ++point) {
    const double square = residuals[point] * residuals[point];
    const double variance = points.spread[point] * points.spread[point];
    squares += square;
    expected += variance;
    const double rise = (fit.model()[point] - fit.background()[point]) * points.weight[point];
    if (std::abs(rise) > 10 * fit.noise || points.weight[point] == 0) continue;
    // One wild point, such as a hot pixel makes, says nothing of the rest.
    quiet_squares += variance > 0.8 ? std::min(square, 16 * fit.noise * fit.noise) : square;
    quiet_expected += variance;
    ++quiet;
  }
  // The fit takes up some of the noise, and most of all on the peaks.
  const auto present = static_cast<double>(points.present);
  const double taken = std::min(fit.sharing() * fit.free_parameters() / present, 0.7);
  const double chi2 = squares / (expected * (1 - taken));
  const double variance = quiet < 30 ? chi2 : quiet_squares / (quiet_expected * (1 - taken * quiet / present));
  const bool believed = points.errors == fitting::Errors::at_least &&
                        variance < 1.1 * chance_limit_of_squares(std::max(quiet, 30.0) / fit.sharing());
  return {.chi2 = chi2, .noise = believed ? 1 : std::max(std::sqrt(variance), 0.1 * fit.noise)};
}

}  // namespace ringstream::crystal
