#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "reduce/geometry/binning.hpp"
#include "reduce/geometry/row_math.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {

/// The part of a pixel that a bin gets.
struct Share {
  std::uint32_t bin = 0;
  double weight = 0;
};

using Shares = std::vector<Share>;

/// Sorts by bin and adds up the shares of each, which variances need.
void merge_shares(Shares& shares);

/// The bins of one axis. Positions are in the quantity's own unit.
class Ruler {
 public:
  enum class Rule : std::uint8_t {
    pyfai,   ///< Even bins, with pyFAI's treatment of the ends.
    exact,   ///< Each bin gets what lies between its edges.
    sector,  ///< One bin, which takes the whole of any pixel that touches it.
  };

  /// Even bins over a range that was asked for. An azimuthal one may cross ±π.
  static Ruler over_range(const Unit& unit, Range range, std::size_t bins);
  /// Even bins over what the pixels span.
  static Ruler over_extent(const Unit& unit, Range extent, std::size_t bins);
  /// These two take the user's unit.
  static Ruler with_edges(const Unit& unit, std::vector<double> edges);
  static Ruler logarithmic(const Unit& unit, Range range, std::size_t bins);
  /// A full circle whose first bin is centred on `degrees`.
  static Ruler centred_slices(const Unit& unit, double degrees, std::size_t bins);
  static Ruler sector(const Unit& unit, Range range);

  [[nodiscard]] Rule rule() const { return rule_; }
  [[nodiscard]] std::size_t bins() const { return edges_.size() - 1; }
  [[nodiscard]] const Axis& axis() const { return axis_; }

  /// Under `Rule::pyfai`.
  [[nodiscard]] double in_bins(double position) const { return (position - range_.low) / step_; }
  [[nodiscard]] row_math::EvenBins even_bins() const { return {.low = range_.low, .step = step_, .count = bins()}; }

  /// Under `Rule::sector`.
  [[nodiscard]] bool touches(Range box) const;

  /// Replaces `shares` with those of a box: by what lies between the edges, or as a sector.
  void spread(Range box, Shares& shares) const;

  /// Calls `visit(bin, low, high)` with each part of `box` that lies between two edges. A point has one part.
  template <typename Visit>
  void for_each_overlap(Range box, Visit visit) const {
    if (!std::isfinite(box.high - box.low)) return;
    const Range turns = turns_into_range(box);
    for (auto turn = static_cast<int>(turns.low); turn <= static_cast<int>(turns.high); ++turn) {
      const double shift = turn * period;
      const Range moved{.low = box.low + shift, .high = box.high + shift};
      const bool meets = moved.high >= edges_.front() && moved.low <= edges_.back();
      if (!meets) continue;
      std::size_t bin = bin_at(moved.low);
      if (box.low == box.high) return visit(bin, box.low, box.high);
      for (; bin < bins() && edges_[bin] < moved.high; ++bin) {
        const double low = std::max(box.low, edges_[bin] - shift);
        const double high = std::min(box.high, edges_[bin + 1] - shift);
        if (high > low) visit(bin, low, high);
      }
    }
  }

 private:
  static constexpr double period = 6.283185307179586;

  Ruler(const Unit& unit, Rule rule, Range range, double top, std::size_t bins);
  /// The nearest bin, for a position outside.
  [[nodiscard]] std::size_t bin_at(double position) const;
  /// The least and greatest number of turns that, added to the box, can make it meet the range.
  [[nodiscard]] Range turns_into_range(Range box) const;

  Rule rule_;
  bool periodic_;
  Range range_;
  /// 0 for uneven bins.
  double step_;
  /// For exact splitting. A default range is open at its ends, so that it loses no part of a pixel.
  std::vector<double> edges_;
  Axis axis_;
};

}  // namespace ringstream
