#pragma once

// Positions are s = 1 / d, in 1/Å, throughout this folder.

#include <cmath>
#include <cstdint>
#include <numeric>

#include "products/crystal/structure.hpp"

namespace ringstream {
class Product;
}

namespace ringstream::crystal {

/// How a cell differs from its start, in the ways that its symmetry allows. The first is the even stretch, and the
/// unused ones are 0. The squares of all positions are linear in these.
using Strain = std::array<double, 6>;
using Covariance = std::array<Strain, 6>;
using Matrix = std::array<std::array<double, 3>, 3>;

inline double dot(const Strain& one, const Strain& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

/// All the reflections that coincide at any strain.
struct Line {
  double start = 0;
  /// How much of each strain its spacing takes on.
  Strain response{};
  /// Its expected area, on an arbitrary scale. Without atoms this is only a guess from its multiplicity.
  double strength = 0;
  /// A bit for each of the simple planes through the reciprocal lattice that holds one of its reflections.
  std::uint32_t zones = 0;
  /// The same for the sets of every third plane parallel to those.
  std::uint32_t thirds = 0;
  /// Of the reflection that it is known by.
  std::array<std::int16_t, 3> indices{};

  [[nodiscard]] double position(const Strain& strain) const {
    return start * std::sqrt(std::max(1 - 2 * dot(response, strain), 0.01));
  }
};

/// A cell, and last its volume.
using CellNumbers = std::array<double, 7>;

class Phase {
 public:
  /// Throws `InputError` if the cell is impossible, or contradicts the symmetry.
  explicit Phase(const Structure& structure);

  /// How many strains there are: 1 for a cubic cell, and 6 for a triclinic one.
  [[nodiscard]] std::size_t freedom() const { return shapes_.size(); }
  [[nodiscard]] bool knows_atoms() const { return knows_atoms_; }
  /// By rising position.
  [[nodiscard]] std::span<const Line> lines() const { return lines_; }
  /// What the symmetry fixes is exact, with a sigma of 0.
  void describe(const Strain& strain, const Covariance& covariance, CellNumbers& values, CellNumbers& sigmas) const;

 private:
  [[nodiscard]] CellNumbers numbers_at(const Strain& strain) const;
  void find_shapes(std::span<const Rotation> rotations);
  void find_lines(std::span<const Operation> operations, std::span<const Site> atoms);

  /// Its rows are the reciprocal axes at the start, in Cartesian coordinates.
  Matrix axes_{};
  /// The tensor of each strain.
  std::vector<Matrix> shapes_;
  std::vector<Line> lines_;
  bool knows_atoms_ = false;
};

/// Null unless it is of the kind `lattice`.
const Phase* phase_of(const Product& product);

}  // namespace ringstream::crystal
