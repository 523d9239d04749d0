#pragma once

#include <span>
#include <vector>

#include "products/fitting/peak_fit.hpp"

namespace ringstream::fitting {

/// What one curve's fits hand on from row to row. Positions are those in which the user's window runs from −1 to 1.
class PeakTrack {
 public:
  /// `centres` rise, and are empty if the user has given only the count.
  PeakTrack(std::size_t peaks, std::span<const double> centres);

  /// How far the window has moved.
  [[nodiscard]] double shift() const { return shift_; }
  /// For `PeakFitter::Task`, as seen from the window's middle.
  void expect(std::vector<PseudoVoigt>& peaks) const;
  [[nodiscard]] double chi2() const { return chi2_; }

  /// Whether a fit lacks peaks that were there of late, or is much poorer than theirs.
  [[nodiscard]] bool falls_short(const PeakFit& fit) const;
  /// Gives each column its peak. Those of the fit are as seen from the window's middle.
  void assign(const PeakFit& fit, std::span<FittedPeak> columns) const;
  /// How far the window should move: 0 unless one of these has come too near its edge.
  [[nodiscard]] double wanted_move(std::span<const FittedPeak> columns) const;
  void move_by(double move);
  /// Takes them as the start of later fits if they are unlike the present one, and says whether it has.
  bool learn(std::span<const FittedPeak> columns, double chi2);

 private:
  struct Column {
    /// Where it was last seen, or is looked for. The centre is NaN if that is not known.
    PseudoVoigt peak{.centre = NAN};
    /// Its centre in the window when it was first seen.
    double home = NAN;
    bool expected = false;
  };

  std::vector<Column> columns_;
  double shift_ = 0;
  double chi2_ = HUGE_VAL;
};

}  // namespace ringstream::fitting
