#include "products/crystal/spacings.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "reduce/motion/motion.hpp"
#include "reduce/recipe/bin_weights.hpp"

namespace ringstream::crystal {
namespace {

/// A bin takes split pixels from both its sides, and more from the side that has more. That moves the rings of a small
/// detector by some parts in a million, which bright lines show. By Tweedie's formula, the shift is the variance of a
/// pixel's spread times the slope of the log of the pixels' density.
std::vector<double> shifts_of_split_bins(const BinWeights& bins, std::span<const double> centres) {
  if (bins.weight.size() != centres.size() || centres.size() < 3) return {};
  const auto density = [&](std::size_t bin) {
    const std::size_t middle = std::clamp<std::size_t>(bin, 1, centres.size() - 2);
    return bins.weight[bin] / std::abs(centres[middle + 1] - centres[middle - 1]);
  };
  std::vector<double> shifts(centres.size());
  for (std::size_t bin = 1; bin + 1 < centres.size(); ++bin) {
    // The mean share that it has of a pixel tells how many bins one spans.
    const double share = bins.variance[bin] / bins.pixels[bin];
    const bool is_split = share > 0 && share < 0.98 && bins.weight[bin] > 0;
    if (!is_split) continue;
    const double span = share > 2.0 / 3 ? 3 * (1 - share) : (1 + std::sqrt(1 - 4 * share / 3)) / (2 * share);
    const double slope = (density(bin + 1) - density(bin - 1)) / (2 * density(bin));
    shifts[bin] = std::clamp((span * span + 1) / 12 * slope, -0.3, 0.3);
  }
  return shifts;
}

/// The moments of pixels' centres about a bin's follow from how its two edges cut pixels into shares f and 1 − f. The
/// sum of f·(1 − f) is the covariance of all bins below an edge with all above, which a result file keeps too.
Sampling ripples_of_split_bins(const BinWeights& bins, const BinCorrelation& correlation) {
  const std::size_t count = bins.pixels.size();
  // At the edge below each bin: that sum, and its moment about the edge.
  std::vector<double> cut(count);
  std::vector<double> lean(count);
  correlation.for_each_pair(0, count, [&](std::size_t bin, std::size_t later, double coefficient) {
    const double covariance = coefficient * std::sqrt(bins.variance[bin] * bins.variance[later]);
    for (std::size_t edge = bin + 1; edge <= later; ++edge) {
      cut[edge] += covariance;
      lean[edge] += covariance * (static_cast<double>(bin + later + 1) / 2 - static_cast<double>(edge));
    }
  });
  std::vector<double> cuts_below(count + 1);
  std::vector<double> pixels_below(count + 1);
  std::partial_sum(cut.begin(), cut.end(), cuts_below.begin() + 1);
  std::partial_sum(bins.pixels.begin(), bins.pixels.end(), pixels_below.begin() + 1);
  // Bins that are nearly as wide as pixels beat slowly with them.
  const std::size_t reach = count / 6 + 1;
  Sampling ripples{.places = std::vector<double>(count), .blurs = std::vector<double>(count)};
  for (std::size_t bin = 1; bin + 1 < count; ++bin) {
    const double pixels = bins.pixels[bin];
    // Beside a gap, pixels do not lie side by side.
    const auto [fewer, more] = std::minmax(bins.pixels[bin - 1], bins.pixels[bin + 1]);
    if (2 * fewer <= pixels || 2 * pixels <= more) continue;
    // The mean of f·(1 − f) is 1 / 6, which tells how many bins a pixel spans.
    const std::size_t first = std::max(bin, reach) - reach;
    const std::size_t end = std::min(bin + reach, count);
    const double span = 6 * (cuts_below[end] - cuts_below[first]) / (pixels_below[end] - pixels_below[first]);
    // The shifts already hold what comes of the pixels' density.
    const double smooth = span * (bins.pixels[bin + 1] - bins.pixels[bin - 1]) / 12;
    const double shift = span / 2 * (cut[bin + 1] - cut[bin] - smooth) / pixels;
    const double square = span * ((cut[bin + 1] + cut[bin]) / 2 + 4 * (lean[bin + 1] - lean[bin]) / 3) / pixels;
    ripples.places[bin] = shift;
    ripples.blurs[bin] = square - span * span / 6 - shift * shift;
  }
  return ripples;
}

}  // namespace

Spacings::Spacings(const Reduction& reader, std::optional<fitting::Window> window, GraphBuilder& graph)
    : window_(std::move(window)), wavelength_(graph.wavelength) {
  const auto& geometry = graph.request.geometry;
  const auto& motion = graph.request.motion;
  if (geometry && !motion && std::hypot(geometry->rot1, geometry->rot2) < 1e-5) distance_ = geometry->distance;

  // Sums and operators keep the bins of what they read.
  const Reduction* source = &reader;
  while (!source->needs.pixels && !source->needs.products.empty()) {
    source = &*std::ranges::find(graph.request.reductions, source->needs.products.front(), &Reduction::name);
  }
  const CompiledProduct& input = graph.products.at(source->name);
  const fitting::Curves curves(graph.nodes[input.node].layout);
  if (source->is_operator() || !curves.has_axis() || graph.plans_only) return;
  const auto place_bins = [&](const BinWeights& bins) {
    shifts_ = shifts_of_split_bins(bins, curves.centres());
    if (!shifts_.empty() && input.correlation) ripples_ = ripples_of_split_bins(bins, *input.correlation(graph));
  };
  if (input.description.bin_weights) {
    place_bins(*input.description.bin_weights());
  } else if (input.place && !(motion && motion->has_plan_for_each_pose())) {
    const Plan& plan = graph.channels[input.place->plan].plan;
    place_bins(sums_of_bins(plan, input.place->integration));
  }
}

double Spacings::inverse_spacing(double position, const Unit& unit, std::optional<double> wavelength) const {
  static const Unit& angle = find_unit("2th_rad");
  static const Unit& q = find_unit("q_A^-1");
  if (unit.quantity != Quantity::radius)
    return convert_position(position, unit, q, wavelength) / (2 * std::numbers::pi);
  if (!distance_) {
    throw InputError(
        "a position in {} tells a spacing only on a calibrated detector that is square to the beam and "
        "stays still; use another unit, such as 2th_deg",
        unit.name);
  }
  const double metres = convert_position(position, unit, find_unit("r_m"), {});
  return inverse_spacing(std::atan(metres / *distance_), angle, wavelength);
}

void Spacings::choose_bins(std::span<const double> centres, const std::string& unit_name,
                           std::optional<double> wavelength, SpacedBins& bins) const {
  if (!wavelength) wavelength = wavelength_;
  Range range{0, HUGE_VAL};
  if (window_) {
    const auto end = [&](double written) {
      const double position = inverse_spacing(written, find_unit(window_->unit), wavelength);
      // Only a spacing of 0 has no place.
      return std::isnan(position) ? HUGE_VAL : position;
    };
    const auto [low, high] = std::minmax({end(window_->written.low), end(window_->written.high)});
    range = {std::max(low, 0.0), high};
  }
  const Unit& unit = find_unit(unit_name);
  bins.positions.clear();
  for (std::size_t bin = 0; bin < centres.size(); ++bin) {
    double centre = centres[bin];
    if (shifts_.size() == centres.size() && shifts_[bin] != 0) {
      centre += shifts_[bin] * (shifts_[bin] > 0 ? centres[bin + 1] - centre : centre - centres[bin - 1]);
    }
    const double position = inverse_spacing(centre, unit, wavelength);
    if (position > range.low && position < range.high) {
      if (bins.positions.empty()) bins.first = bin;
      bins.positions.push_back(position);
    } else if (!bins.positions.empty()) {
      break;
    }
  }
  auto& [places, blurs] = bins.sampling;
  places.clear();
  if (ripples_.places.size() == centres.size()) places = bins.positions;
  blurs.assign(places.size(), 0);
  for (std::size_t bin = 1; bin + 1 < places.size(); ++bin) {
    const double pitch = (bins.positions[bin + 1] - bins.positions[bin - 1]) / 2;
    places[bin] += ripples_.places[bins.first + bin] * pitch;
    blurs[bin] = ripples_.blurs[bins.first + bin] * pitch * pitch;
  }
  bins.reversed = !bins.positions.empty() && bins.positions.front() > bins.positions.back();
  if (!bins.reversed) return;
  for (std::vector<double>* column : {&bins.positions, &places, &blurs}) std::ranges::reverse(*column);
}

}  // namespace ringstream::crystal
