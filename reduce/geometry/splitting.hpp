#pragma once

#include <optional>

#include "reduce/geometry/field.hpp"
#include "reduce/geometry/ruler.hpp"

namespace ringstream {

/// The bins that pixels are shared out to. Both fields are prepared for `split`.
struct BinGrid {
  struct Direction {
    const Field* field = nullptr;
    Ruler ruler;
  };

  Split split = Split::bbox;
  Direction radial;
  /// Absent for a pattern over all azimuths.
  std::optional<Direction> azimuthal;
  /// For a profile: the radial bins are added up.
  bool sum_radial = false;

  [[nodiscard]] std::size_t radial_bins() const { return sum_radial ? 1 : radial.ruler.bins(); }
  [[nodiscard]] std::size_t bins() const { return radial_bins() * (azimuthal ? azimuthal->ruler.bins() : 1); }
};

/// No splitting, or by bounding boxes.
SparseMatrix split_boxes(const BinGrid& grid, const Mask& mask, ThreadPool& pool);

/// pyFAI's full splitting along even radial bins. `azimuths` shapes the polygons.
SparseMatrix split_polygons(const BinGrid& grid, const Field& azimuths, const Mask& mask, ThreadPool& pool);

/// Gives each bin the part of a pixel's area that lies inside it.
SparseMatrix split_exactly(const BinGrid& grid, const Field& azimuths, const Mask& mask, ThreadPool& pool);

/// Whether a pixel belongs to the grid's sector, if it has one.
inline bool in_sector(const BinGrid& grid, const Quad& azimuths) {
  if (!grid.azimuthal || grid.azimuthal->ruler.rule() != Ruler::Rule::sector) return true;
  const Range extent = extent_of(azimuths);
  const bool on_cut = extent.high - extent.low > std::numbers::pi;
  return grid.azimuthal->ruler.touches(on_cut ? extent_of(across_the_cut(azimuths)) : extent);
}

}  // namespace ringstream
