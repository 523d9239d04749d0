#include "reduce/geometry/ruler.hpp"

#include <cmath>
#include <numbers>

namespace ringstream {
namespace {

using std::numbers::pi;

/// pyFAI lifts the upper end by one float32 step, so that the last pixel falls inside.
double lifted_top(double high) {
  constexpr double lift = 1 + 0x1p-23;
  return high > 0 ? high * lift : high / lift;
}

/// From the user's unit. An azimuthal range starts in [-π, π), and ends above π if it crosses the cut.
Range range_in_own_unit(const Unit& unit, Range range) {
  if (unit.quantity != Quantity::chi) return {.low = range.low / unit.scale, .high = range.high / unit.scale};
  const auto half_turns = [&](double azimuth) {
    const double turned = std::fmod(azimuth / (unit.scale == 1 ? pi : 180), 2.0);
    const double positive = turned < 0 ? turned + 2 : turned;
    return positive >= 1 ? positive - 2 : positive;
  };
  const double low = half_turns(range.low) * pi;
  const double high = half_turns(range.high) * pi;
  // The ends of a full circle, such as 0.1:360.1, may differ by rounding.
  return {.low = low, .high = high > low + 1e-12 ? high : high + 2 * pi};
}

}  // namespace

void merge_shares(Shares& shares) {
  if (shares.size() < 2) return;
  std::sort(shares.begin(), shares.end(), [](const Share& a, const Share& b) { return a.bin < b.bin; });
  auto last = shares.begin();
  for (auto next = last + 1; next != shares.end(); ++next) {
    if (next->bin == last->bin) {
      last->weight += next->weight;
    } else {
      *++last = *next;
    }
  }
  shares.erase(last + 1, shares.end());
}

Ruler::Ruler(const Unit& unit, Rule rule, Range range, double top, std::size_t bins)
    : rule_(rule),
      periodic_(unit.quantity == Quantity::chi),
      range_(range),
      step_((top - range.low) / static_cast<double>(bins)),
      axis_{.unit = std::string(unit.name)} {
  for (std::size_t bin = 0; bin <= bins; ++bin) {
    const auto steps = static_cast<double>(bin);
    edges_.push_back(range.low + steps * step_);
    axis_.edges.push_back(edges_.back() * unit.scale);
    if (bin < bins) axis_.centres.push_back((range.low + (steps + 0.5) * step_) * unit.scale);
  }
  // Lifted, a full circle would overlap itself.
  edges_.back() = periodic_ ? std::min(top, range.low + period) : top;
}

Ruler Ruler::over_range(const Unit& unit, Range range, std::size_t bins) {
  const Range own = range_in_own_unit(unit, range);
  if (unit.quantity == Quantity::chi && own.high > pi) return {unit, Rule::exact, own, own.high, bins};
  return {unit, Rule::pyfai, own, lifted_top(own.high), bins};
}

Ruler Ruler::over_extent(const Unit& unit, Range extent, std::size_t bins) {
  constexpr double single_pi = std::numbers::pi_v<float>;
  if (unit.quantity == Quantity::chi) {
    extent = {.low = std::max(extent.low, -single_pi), .high = std::min(extent.high, single_pi)};
  } else if (!can_be_negative(unit.quantity)) {
    extent.low = std::max(extent.low, 0.0);
  }
  // One unsplit pixel at 0 spans nothing, even when lifted.
  if (extent.low == 0 && extent.high == 0) extent.high = 1 / unit.scale;
  Ruler ruler(unit, Rule::pyfai, extent, lifted_top(extent.high), bins);
  ruler.edges_.front() = ruler.periodic_ ? -pi : -HUGE_VAL;
  ruler.edges_.back() = ruler.periodic_ ? pi : HUGE_VAL;
  return ruler;
}

Ruler Ruler::with_edges(const Unit& unit, std::vector<double> edges) {
  Ruler ruler(unit, Rule::exact, {}, 0, edges.size() - 1);
  for (std::size_t bin = 0; bin < edges.size(); ++bin) {
    ruler.edges_[bin] = edges[bin] / unit.scale;
    if (bin > 0) ruler.axis_.centres[bin - 1] = (edges[bin - 1] + edges[bin]) / 2;
  }
  ruler.range_ = {.low = ruler.edges_.front(), .high = ruler.edges_.back()};
  ruler.axis_.edges = std::move(edges);
  return ruler;
}

Ruler Ruler::logarithmic(const Unit& unit, Range range, std::size_t bins) {
  const double growth = (std::log(range.high) - std::log(range.low)) / static_cast<double>(bins);
  std::vector<double> edges(bins + 1, range.high);
  for (std::size_t bin = 0; bin < bins; ++bin) edges[bin] = range.low * std::exp(growth * static_cast<double>(bin));
  Ruler ruler = with_edges(unit, edges);
  for (std::size_t bin = 0; bin < bins; ++bin) ruler.axis_.centres[bin] = std::sqrt(edges[bin] * edges[bin + 1]);
  return ruler;
}

Ruler Ruler::centred_slices(const Unit& unit, double degrees, std::size_t bins) {
  const double low = degrees * pi / 180 - pi / static_cast<double>(bins);
  Ruler ruler(unit, Rule::exact, {.low = low, .high = low + period}, low + period, bins);
  // Users look slices up by their centres, which should be round numbers.
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double centre = degrees + 360 * static_cast<double>(bin) / static_cast<double>(bins);
    ruler.axis_.centres[bin] = unit.scale == 1 ? centre * pi / 180 : centre;
  }
  return ruler;
}

Ruler Ruler::sector(const Unit& unit, Range range) {
  const Range own = range_in_own_unit(unit, range);
  return {unit, Rule::sector, own, own.high, 1};
}

bool Ruler::touches(Range box) const {
  const auto meets = [&](double shift) { return box.high + shift >= range_.low && box.low + shift <= range_.high; };
  // A sector that ends at the cut is pyFAI's, which takes no pixel from the other side.
  return meets(0) || (range_.high > pi && (meets(period) || meets(-period)));
}

void Ruler::spread(Range box, Shares& shares) const {
  shares.clear();
  if (rule_ == Rule::sector) {
    if (touches(box)) shares.push_back({.bin = 0, .weight = 1});
  } else {
    const double length = box.high - box.low;
    for_each_overlap(box, [&](std::size_t bin, double low, double high) {
      shares.push_back({.bin = static_cast<std::uint32_t>(bin), .weight = length > 0 ? (high - low) / length : 1});
    });
    if (periodic_) merge_shares(shares);
  }
}

std::size_t Ruler::bin_at(double position) const {
  if (step_ > 0) return static_cast<std::size_t>(std::clamp(in_bins(position), 0.0, static_cast<double>(bins() - 1)));
  return static_cast<std::size_t>(std::upper_bound(edges_.begin() + 1, edges_.end() - 1, position) - edges_.begin() -
                                  1);
}

Range Ruler::turns_into_range(Range box) const {
  if (!periodic_) return {};
  // The margin is for rounding: a turn too many finds no overlap.
  return {.low = std::ceil((edges_.front() - box.high) / period - 1e-9),
          .high = std::floor((edges_.back() - box.low) / period + 1e-9)};
}

}  // namespace ringstream
