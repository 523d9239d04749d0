#pragma once

#include <span>

#include "reduce/geometry/binning.hpp"
#include "reduce/geometry/placement.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {

/// A quantity as a function of a point in space.
struct Coordinate {
  Quantity quantity = Quantity::q;
  /// In metres; 0 if the quantity needs none.
  double wavelength = 0;
  GrazingIncidence grazing;

  void evaluate(std::span<const LabPoint> points, std::span<double> values) const;

  friend bool operator==(const Coordinate&, const Coordinate&) = default;
};

}  // namespace ringstream
