#include "products/background/background_curve.hpp"

#include <algorithm>
#include <cmath>

#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

std::vector<double> centres_in_unit(const Axis& axis, std::string_view unit, std::optional<double> wavelength) {
  const Unit& from = find_unit(axis.unit);
  const Unit& to = find_unit(unit);
  std::vector<double> centres = axis.centres;
  for (double& centre : centres) centre = convert_position(centre, from, to, wavelength);
  return centres;
}

/// Whether the positions are a run of the centres, as printed. Empty bins may have been left out.
bool positions_are_centres(const std::vector<double>& positions, std::vector<double> centres) {
  constexpr double printed_precision = 2e-6;
  std::erase_if(centres, [](double centre) { return !std::isfinite(centre); });
  std::ranges::sort(centres);
  const auto nearest = [&](double position) {
    return std::ranges::lower_bound(centres, position - printed_precision * std::abs(position));
  };
  const auto is_centre = [&](double position) {
    const auto found = nearest(position);
    return found != centres.end() && *found <= position + printed_precision * std::abs(position);
  };
  return std::ranges::all_of(positions, is_centre) &&
         nearest(positions.back()) - nearest(positions.front()) < 2 * std::ssize(positions);
}

/// A place on a curve, `fraction` of the way from one point to the next.
struct CurvePlace {
  std::size_t index = 0;
  double fraction = 0;

  [[nodiscard]] double of(const std::vector<double>& values) const {
    // Not std::lerp, which loses a NaN on one side.
    return fraction == 0 ? values[index] : values[index] + fraction * (values[index + 1] - values[index]);
  }
};

std::optional<CurvePlace> locate_on_curve(const Curve& curve, double position) {
  // Printed positions are rounded. That must not push a bin off the end, or onto the empty bin next to it.
  constexpr double slack = 0.05;
  const std::vector<double>& x = curve.position;
  if (x.size() == 1) return position == x.front() ? std::optional(CurvePlace{}) : std::nullopt;
  const auto index = static_cast<std::size_t>(std::upper_bound(x.begin() + 1, x.end() - 1, position) - x.begin()) - 1;
  const double fraction = (position - x[index]) / (x[index + 1] - x[index]);
  if (std::isnan(fraction) || fraction < -slack || fraction > 1 + slack) return std::nullopt;
  if (fraction <= 0 || (fraction < slack && std::isnan(curve.intensity[index + 1]))) return CurvePlace{index};
  if (fraction >= 1 || (fraction > 1 - slack && std::isnan(curve.intensity[index]))) return CurvePlace{index + 1};
  return CurvePlace{index, fraction};
}

double variance_at_place(CurvePlace place, const Curve& curve, std::span<const double> correlation, double scale) {
  if (curve.sigma.empty()) return 0;
  const double sigma = scale * place.of(curve.sigma);
  if (place.fraction == 0 || correlation.empty()) return sigma * sigma;
  const double left = scale * (1 - place.fraction) * curve.sigma[place.index];
  const double right = scale * place.fraction * curve.sigma[place.index + 1];
  return left * left + right * right + 2 * correlation[place.index] * left * right;
}

std::vector<double> correlation_by_pixels(const Axis& own, const nlohmann::json& settings, GraphBuilder& graph) {
  std::vector<double> neighbours(own.centres.size());
  const nlohmann::json split = settings.value("split", nlohmann::json());
  if (split == "none") return neighbours;
  // It takes the pixels of one detector that stands still.
  if (!split.is_string() || graph.request.motion || graph.tables.geometry_text.empty() ||
      own.edges.size() != own.centres.size() + 1) {
    return {};
  }
  const Binning bins = graph.tables.binning(
      {.radial = {.unit = own.unit, .edges = own.edges}, .split = split == "full" ? Split::full : Split::bbox});
  graph.tables.correlation(bins.matrix)
      ->for_each_pair(0, neighbours.size(), [&](std::size_t bin, std::size_t later, double coefficient) {
        if (later == bin + 1) neighbours[bin] = coefficient;
      });
  return neighbours;
}

}  // namespace

BackgroundCurves BackgroundCurves::of(const Measurement& measurement) {
  BackgroundCurves curves{.origin = measurement.origin, .unit = measurement.radial.unit};
  const std::size_t bins = measurement.radial.centres.size();
  for (std::size_t first = 0; first < measurement.intensity.size(); first += bins) {
    const auto slice_of = [&](std::span<const float> all) {
      const std::span<const float> part = all.empty() ? all : all.subspan(first, bins);
      return std::vector<double>(part.begin(), part.end());
    };
    curves.slices.push_back({measurement.radial.centres, slice_of(measurement.intensity), slice_of(measurement.sigma)});
  }
  return curves;
}

BinnedBackground BackgroundCurves::at(const Axis& axis, std::optional<double> wavelength, double scale) const {
  std::vector<double> centres;
  try {
    centres = centres_in_unit(axis, unit, wavelength);
  } catch (const InputError& error) {
    throw InputError("the background {} is in {}: {}", origin, unit, error.what());
  }
  BinnedBackground binned;
  for (const Curve& curve : slices) {
    binned.uncovered = 0;
    for (const double centre : centres) {
      const std::optional<CurvePlace> place = locate_on_curve(curve, centre);
      const double intensity = place ? scale * place->of(curve.intensity) : blank_value<double>();
      binned.intensity.push_back(intensity);
      binned.variance.push_back(place && !std::isnan(intensity) ? variance_at_place(*place, curve, correlation, scale)
                                                                : intensity);
      if (!place) ++binned.uncovered;
    }
  }
  return binned;
}

BinnedBackground BackgroundCurves::covering(const Axis& axis, std::optional<double> wavelength, double scale) const {
  BinnedBackground binned = at(axis, wavelength, scale);
  if (binned.uncovered < axis.centres.size()) return binned;
  const std::vector<double> centres = centres_in_unit(axis, unit, wavelength);
  throw InputError(
      "the background {} runs from {:g} to {:g}, but the bins from {:g} to {:g} {}; if it is in another unit, set "
      "background_unit",
      origin, slices.front().position.front(), slices.front().position.back(), centres.front(), centres.back(), unit);
}

std::string BackgroundCurves::unit_told_by_bins(const Axis& axis, std::optional<double> wavelength) const {
  // The axis's own unit, and those that text formats are written in.
  for (const std::string& one : std::initializer_list<std::string>{axis.unit, "2th_deg", "q_A^-1", "q_nm^-1"}) {
    const bool convertible = one == axis.unit || (wavelength && find_unit(axis.unit).quantity != Quantity::radius);
    if (convertible && positions_are_centres(slices.front().position, centres_in_unit(axis, one, wavelength)))
      return one;
  }
  refuse_without_unit();
}

void BackgroundCurves::refuse_without_unit() const {
  throw InputError(
      "the background {} runs from {:g} to {:g} and names no unit; set background_unit to q_nm^-1, q_A^-1, "
      "2th_deg or whichever it is",
      origin, slices.front().position.front(), slices.front().position.back());
}

std::vector<double> correlation_of_neighbours(const Measurement& measurement, const Axis& axis, GraphBuilder& graph) {
  const Axis& own = measurement.radial;
  if (measurement.sigma.empty() || (own.unit == axis.unit && own.centres == axis.centres)) return {};
  return correlation_by_pixels(own, measurement.settings, graph);
}

std::vector<double> correlation_of_neighbours(const BackgroundCurves& text, const nlohmann::json& settings,
                                              const Axis& axis, GraphBuilder& graph) {
  const Curve& curve = text.slices.front();
  const std::vector<double>& x = curve.position;
  if (curve.sigma.empty() || x.size() < 2 || !settings.contains("split")) return {};
  if (text.unit == axis.unit && positions_are_centres(x, axis.centres)) return {};
  // Empty bins may have been left out, so the nearer neighbour tells a bin's width.
  const auto width = [&](std::size_t bin) {
    return std::min(bin == 0 ? HUGE_VAL : x[bin] - x[bin - 1], bin + 1 == x.size() ? HUGE_VAL : x[bin + 1] - x[bin]);
  };
  Axis own{.unit = text.unit, .centres = x, .edges = {std::max(x[0] - width(0) / 2, 0.0)}};
  for (std::size_t bin = 0; bin < x.size(); ++bin) own.edges.push_back(x[bin] + width(bin) / 2);
  if (std::ranges::adjacent_find(own.edges, std::greater_equal{}) != own.edges.end()) return {};
  return correlation_by_pixels(own, settings, graph);
}

}  // namespace ringstream
