#pragma once

#include "products/crystal/pawley.hpp"

namespace ringstream::crystal {

/// Judges which of a phase's lines have another phase's peak under them, by their positions, widths and areas, and so
/// how firmly each may hold the cell.
class Overlaps {
 public:
  /// Lets all clear lines find their own positions and widths, while the strain is held.
  static void loosen(PawleyFit& fit);
  /// After a refinement, ties each line to the cell as firmly as it deserves. False if that changes nothing much, and
  /// then the fit is left as it is. `span` is that of the points' positions.
  bool tighten(PawleyFit& fit, const Phase& phase, double span);

  struct Tally {
    /// The lines that are seen and hold the cell, and those that are seen and do not.
    std::size_t holding = 0;
    std::size_t pulled = 0;
    /// The strengths of all fitted lines, and of those that should be seen and are not.
    double strength = 0;
    double missing = 0;
    /// The area of the lines, less what is likely to be other phases', and the variance that those add.
    double area = 0;
    double area_variance = 0;
  };

  [[nodiscard]] Tally tally(const PawleyFit& fit) const;
  /// Two lattices can share a whole plane of reflections. Whether those that are seen lie in one, and the rest are
  /// missing.
  [[nodiscard]] bool shows_one_zone(const PawleyFit& fit) const;
  /// Whether only those lines are there that a lattice with a third of the cell has.
  [[nodiscard]] bool shows_a_third(const PawleyFit& fit) const;
  /// The log of how much better the lines agree on a cell than they would with a scatter of so many widths.
  [[nodiscard]] double agreement_beyond(double scatter, std::size_t freedom) const;
  /// What the fit's other phases, loose lines and odd areas cost, in the units of its deviance.
  [[nodiscard]] double excuses(const PawleyFit& fit, const Phase& phase) const;
  /// One of each for every loose blend of the phase's lines.
  [[nodiscard]] std::span<const Departure> positions() const { return positions_; }
  [[nodiscard]] std::span<const Departure> widths() const { return widths_; }
  /// The share of the pattern in which another phase's peak would be taken for a line. 0 if there is no other phase.
  [[nodiscard]] double cover() const { return cover_; }
  /// Of the lines' positions.
  [[nodiscard]] const Consensus& consensus() const { return consensus_; }

 private:
  void find_usual_scale(const PawleyFit& fit);
  void state_chances(const PawleyFit& fit, const Phase& phase, double span);

  Consensus consensus_;
  std::vector<Departure> positions_, widths_;
  double cover_ = 0;
  /// The ratio of area to strength.
  double usual_scale_ = 0;
  std::vector<std::pair<double, double>> scales_;
};

}  // namespace ringstream::crystal
