#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/errors.hpp"
#include "reduce/geometry/binning.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

using BinningKind = BinningRequest::Kind;

void check_axis_ends(const Unit& unit, Range range, std::string_view what) {
  if (unit.quantity == Quantity::chi) {
    const double turn = 2 * std::numbers::pi * unit.scale;
    const double width = std::abs(range.high - range.low);
    const bool usable = width > 1e-9 && width <= turn * (1 + 1e-14) && std::abs(range.low) <= 2 * turn;
    if (!usable) {
      throw InputError("{} {}:{} ({}): expected two different azimuths, at most a turn apart and within two turns of 0",
                       what, range.low, range.high, unit.name);
    }
  } else if (!std::isfinite(range.high - range.low) || range.low >= range.high) {
    throw InputError("{} {}:{} ({}) is empty: expected a finite lower end, then a higher one", what, range.low,
                     range.high, unit.name);
  }
}

/// Returns the number of bins.
std::size_t check_binned_axis(const AxisRequest& axis, std::string_view name) {
  const Unit& unit = find_unit(axis.unit);
  const std::vector<double>& edges = axis.edges;
  const std::size_t bins = edges.empty() ? axis.bins : edges.size() - 1;
  if (edges.size() == 1) throw InputError("one {} edge makes no bin: expected at least two", name);
  if (bins < 1 || bins > max_bins) throw InputError("{} {} bins: expected from 1 to {}", bins, name, max_bins);
  if (!edges.empty()) {
    const auto fall = std::adjacent_find(edges.begin(), edges.end(), [](double a, double b) { return !(a < b); });
    if (fall != edges.end()) throw InputError("{} edges must rise, but {} is followed by {}", name, fall[0], fall[1]);
    check_axis_ends(unit, {.low = edges.front(), .high = edges.back()}, fmt::format("the span of the {} edges", name));
    return bins;
  }
  if (axis.range) check_axis_ends(unit, *axis.range, fmt::format("the {} range", name));
  if (axis.logarithmic && axis.range && axis.range->low <= 0) {
    throw InputError("logarithmic bins need a range above 0, but it starts at {}", axis.range->low);
  }
  if (axis.logarithmic && can_be_negative(unit.quantity) && (unit.quantity == Quantity::chi || !axis.range)) {
    throw InputError("logarithmic bins need positive values, which {} does not have", unit.name);
  }
  return bins;
}

void check_axis_units(const BinningRequest& request) {
  const Unit& radial = find_unit(request.radial.unit);
  const Unit& azimuthal = find_unit(request.azimuthal.unit);
  if (request.kind == BinningKind::map) {
    if (radial.quantity == Quantity::q_in_plane && azimuthal.quantity == Quantity::q_out_of_plane) return;
    throw InputError("a map in {} and {}: expected qip_nm^-1 or qip_A^-1, and qoop_nm^-1 or qoop_A^-1", radial.name,
                     azimuthal.name);
  }
  if (!is_radial(radial.quantity)) {
    throw InputError("{} is not a radial unit: expected one of {}", radial.name, radial_unit_names());
  }
  if (azimuthal.quantity != Quantity::chi) {
    throw InputError("{} is not an azimuthal unit: expected chi_deg or chi_rad", azimuthal.name);
  }
}

void check_centred_slices(const BinningRequest& request) {
  if (request.kind == BinningKind::pattern || request.kind == BinningKind::map) {
    throw InputError("only a cake or an azimuthal profile has slices to centre");
  }
  if (request.azimuthal.range || !request.azimuthal.edges.empty()) {
    throw InputError("centred slices fill the circle: give no azimuthal range or edges with them");
  }
  if (!(std::abs(*request.first_slice_centre) <= 360)) {
    throw InputError("the first slice is centred on {}: expected degrees from -360 to 360",
                     *request.first_slice_centre);
  }
}

void check_grazing_incidence(const GrazingIncidence& grazing) {
  if (grazing.sample_orientation < 1 || grazing.sample_orientation > 8) {
    throw InputError("sample orientation {}: expected 1 to 8, as in pyFAI", grazing.sample_orientation);
  }
  if (!std::isfinite(grazing.incident_angle) || !std::isfinite(grazing.tilt_angle)) {
    throw InputError("incident angle {} and tilt angle {}: expected degrees", grazing.incident_angle,
                     grazing.tilt_angle);
  }
}

}  // namespace

void check_binning(const BinningRequest& request) {
  check_axis_units(request);
  const auto bins_along = [](const AxisRequest& axis, std::string_view name, bool binned) -> std::size_t {
    if (binned) return check_binned_axis(axis, name);
    if (axis.range) check_axis_ends(find_unit(axis.unit), *axis.range, fmt::format("the {} range", name));
    return 1;
  };
  const bool map = request.kind == BinningKind::map;
  const std::size_t radial =
      bins_along(request.radial, map ? "in-plane" : "radial", request.kind != BinningKind::profile);
  const std::size_t azimuthal =
      bins_along(request.azimuthal, map ? "out-of-plane" : "azimuthal", request.kind != BinningKind::pattern);
  if (radial * azimuthal > max_bins) {
    throw InputError("{} x {} bins are too many: expected at most {} in all", radial, azimuthal, max_bins);
  }
  if (request.first_slice_centre) check_centred_slices(request);
  check_grazing_incidence(request.grazing);
}

}  // namespace ringstream
