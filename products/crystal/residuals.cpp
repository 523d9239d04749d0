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

/// The points to judge the noise by. A peak that an end cuts off is not fitted, and bends the background near it.
std::pair<std::size_t, std::size_t> points_clear_of_cut_peaks(const PawleyFit& fit, const fitting::Points& points) {
  const auto is_cut = [&](std::size_t first, std::size_t end) {
    for (std::size_t point = first; point < end; ++point) {
      if (points.spread[point] > 0.9 && fit.residuals()[point] > 4 * fit.noise) return true;
    }
    return false;
  };
  const double low = points.x.front();
  const double high = points.x[points.size - 1];
  const double width = std::min(fit.width_at((low + high) / 2), (high - low) / 40);
  return {is_cut(0, point_at(points, low + width)) ? point_at(points, low + 10 * width) : 0,
          is_cut(point_at(points, high - width), points.size) ? point_at(points, high - 10 * width) : points.size};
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

double shape_misfit(const PawleyFit& fit, const fitting::Points& points, std::size_t most_lines) {
  // The median, in which clear lines count for more.
  std::vector<std::pair<double, double>> misfits;
  double whole = 0;
  for (const PawleyFit::Blend& blend : fit.blends) {
    if (blend.foreign || !blend.loose || blend.size() > most_lines) continue;
    const std::span<const PawleyFit::Peak> own = fit.peaks_of(blend);
    const std::size_t end = point_at(points, own.back().now.centre + own.back().now.width);
    double excess = 0;
    double weights = 0;
    double height = 0;
    double clarity = 0;
    for (std::size_t point = point_at(points, own.front().now.centre - own.front().now.width); point < end; ++point) {
      if (points.weight[point] == 0) continue;
      excess += std::pow(fit.residuals()[point], 2) - std::pow(fit.noise * points.spread[point], 2);
      weights += points.weight[point] * points.weight[point];
      height = std::max(height, fit.model()[point] - fit.background()[point]);
      clarity = std::max(clarity, height * points.weight[point]);
    }
    if (height > 0) whole += misfits.emplace_back(excess / (weights * height * height), clarity).second;
  }
  std::ranges::sort(misfits);
  for (double passed = 0; const auto& [square, clarity] : misfits) {
    passed += clarity;
    if (2 * passed >= whole) return std::sqrt(std::max(square, 0.0));
  }
  return 0;
}

Scatter scatter_of(const PawleyFit& fit, const fitting::Points& points) {
  double squares = 0;
  double expected = 0;
  double quiet_squares = 0;
  double quiet_expected = 0;
  double quiet = 0;
  const auto [first, end] = points_clear_of_cut_peaks(fit, points);
  for (std::size_t point = 0; point < points.size; ++point) {
    const double residual = (points.y[point] - fit.model()[point]) * points.weight[point];
    const double square = residual * residual;
    const double variance = points.spread[point] * points.spread[point];
    squares += square;
    expected += variance;
    const double rise = (fit.model()[point] - fit.background()[point]) * points.weight[point];
    if (std::abs(rise) > 10 * fit.noise || points.weight[point] == 0 || point < first || point >= end) continue;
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
