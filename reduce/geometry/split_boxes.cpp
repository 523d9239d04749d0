#include "reduce/geometry/matrix_builder.hpp"
#include "reduce/geometry/splitting.hpp"

namespace ringstream {
namespace {

/// One row of pixels under pyFAI's rules, where the bins that a pixel reaches are a rectangle.
class BoxRow {
 public:
  BoxRow(const BinGrid& grid, const Mask& mask, std::size_t row)
      : grid_(grid), masked_(&mask.at(row, 0), mask.shape.columns), radial_(grid.radial.field->row(row, grid.split)) {
    if (grid.azimuthal) azimuthal_ = grid.azimuthal->field->row(row, grid.split);
  }

  [[nodiscard]] std::size_t count() const {
    std::size_t entries = 0;
    for (std::size_t column = 0; column < masked_.size(); ++column) {
      if (masked_[column] != 0) continue;
      entries += static_cast<std::size_t>(radial_reach(column).count) * azimuthal_reach(column).count;
    }
    return entries;
  }

  void write(MatrixCursor cursor) const {
    const std::size_t stride = grid_.radial_bins();
    for (std::size_t column = 0; column < masked_.size(); ++column) {
      cursor.start_pixel(column);
      if (masked_[column] != 0) continue;
      const Reach radial = radial_reach(column);
      const Reach azimuthal = azimuthal_reach(column);
      for (int slice = 0; slice < azimuthal.count; ++slice) {
        const std::size_t first_bin = (azimuthal.first + slice) * stride + radial.first;
        const double share = azimuthal.weight(slice);
        for (int ring = 0; ring < radial.count; ++ring) cursor.add(first_bin + ring, share * radial.weight(ring));
      }
    }
  }

 private:
  [[nodiscard, gnu::always_inline]] Reach radial_reach(std::size_t column) const {
    const Reach reach = grid_.radial.ruler.reach(radial_.box(column));
    return grid_.sum_radial ? Reach{.count = std::min(reach.count, 1)} : reach;
  }

  [[nodiscard, gnu::always_inline]] Reach azimuthal_reach(std::size_t column) const {
    if (!grid_.azimuthal) return {.count = 1};
    const Ruler& ruler = grid_.azimuthal->ruler;
    const Range box = azimuthal_.box(column);
    return ruler.rule() == Ruler::Rule::sector ? Reach{.count = ruler.touches(box) ? 1 : 0} : ruler.reach(box);
  }

  const BinGrid& grid_;
  std::span<const std::uint8_t> masked_;
  FieldRow radial_;
  FieldRow azimuthal_;
};

/// One row of pixels under any rules.
class UnevenBoxRow {
 public:
  UnevenBoxRow(const BinGrid& grid, std::size_t row) : grid_(grid), radial_(grid.radial.field->row(row, grid.split)) {
    if (grid.azimuthal) azimuthal_ = grid.azimuthal->field->row(row, grid.split);
  }

  void operator()(std::size_t column, Shares& shares) {
    grid_.radial.ruler.spread(radial_.box(column), rings_);
    if (rings_.empty()) return;
    if (grid_.sum_radial) rings_.assign(1, {.bin = 0, .weight = 1});
    if (grid_.azimuthal) grid_.azimuthal->ruler.spread(azimuthal_.box(column), slices_);
    const auto stride = static_cast<std::uint32_t>(grid_.radial_bins());
    for (const Share& slice : slices_) {
      for (const Share& ring : rings_) {
        shares.push_back({.bin = slice.bin * stride + ring.bin, .weight = slice.weight * ring.weight});
      }
    }
  }

 private:
  const BinGrid& grid_;
  FieldRow radial_;
  FieldRow azimuthal_;
  Shares rings_;
  Shares slices_{{.bin = 0, .weight = 1}};
};

}  // namespace

SparseMatrix split_boxes(const BinGrid& grid, const Mask& mask, ThreadPool& pool) {
  if (grid.radial.ruler.rule() == Ruler::Rule::exact ||
      (grid.azimuthal && grid.azimuthal->ruler.rule() == Ruler::Rule::exact)) {
    return build_matrix_from_shares(mask, grid.bins(), pool, [&](std::size_t row) { return UnevenBoxRow(grid, row); });
  }
  return build_matrix(
      mask.shape, grid.bins(), pool, [&](std::size_t row) { return BoxRow(grid, mask, row).count(); },
      [&](std::size_t row, MatrixCursor cursor) { BoxRow(grid, mask, row).write(cursor); });
}

}  // namespace ringstream
