#include <numeric>

#include "reduce/geometry/matrix_builder.hpp"
#include "reduce/geometry/splitting.hpp"

namespace ringstream {
namespace {

/// Rows of pixels under pyFAI's rules, where the bins that a pixel reaches are a rectangle.
class EvenBoxSplitter final : public RowSplitter {
 public:
  EvenBoxSplitter(const BinGrid& grid, const Mask& mask)
      : grid_(grid), mask_(mask), boxes_(mask.shape.columns), rings_(mask.shape.columns), slices_(mask.shape.columns) {}

  std::size_t count(std::size_t row) override {
    reach(row);
    return std::inner_product(rings_.count.begin(), rings_.count.end(), slices_.count.begin(), std::size_t{0});
  }

  void write(std::size_t row, MatrixCursor cursor) override {
    reach(row);
    const std::size_t stride = grid_.radial_bins();
    for (std::size_t column = 0; column < mask_.shape.columns; ++column) {
      cursor.start_pixel(column);
      const std::int32_t rings = rings_.count[column];
      if (rings == 0) continue;
      for (std::int32_t slice = 0; slice < slices_.count[column]; ++slice) {
        const std::size_t first_bin = (slices_.first[column] + slice) * stride + rings_.first[column];
        const double share = slices_.weight(column, slice);
        // One ring or two is a toss-up, so no branch tells them apart: with one, the head overwrites the tail.
        cursor.set(rings - 1, first_bin + rings - 1, share * rings_.tail[column]);
        cursor.set(0, first_bin, share * rings_.head[column]);
        for (std::int32_t ring = 1; ring < rings - 1; ++ring) {
          cursor.set(ring, first_bin + ring, share * rings_.middle[column]);
        }
        cursor.entry += rings;
      }
    }
  }

 private:
  void reach(std::size_t row) {
    const std::uint8_t* masked = &mask_.at(row, 0);
    grid_.radial.field->boxes(row, grid_.split, boxes_);
    row_math::reach_bins(boxes_, masked, grid_.radial.ruler.even_bins(), rings_);
    if (grid_.sum_radial) {
      for (std::int32_t& count : rings_.count) count = std::min(count, 1);
      std::fill(rings_.first.begin(), rings_.first.end(), 0);
      std::fill(rings_.head.begin(), rings_.head.end(), 1);
    }
    if (!grid_.azimuthal) return;
    const Ruler& ruler = grid_.azimuthal->ruler;
    grid_.azimuthal->field->boxes(row, grid_.split, boxes_);
    if (ruler.rule() == Ruler::Rule::pyfai) return row_math::reach_bins(boxes_, masked, ruler.even_bins(), slices_);
    for (std::size_t column = 0; column < mask_.shape.columns; ++column) {
      slices_.count[column] = ruler.touches(boxes_.at(column)) ? 1 : 0;
    }
  }

  const BinGrid& grid_;
  const Mask& mask_;
  row_math::RowBoxes boxes_;
  row_math::RowReaches rings_;
  row_math::RowReaches slices_;
};

/// One row of pixels along one axis, under any rule.
class SpreadRow {
 public:
  SpreadRow(const BinGrid::Direction& direction, Split split, const Mask& mask, std::size_t row)
      : ruler_(direction.ruler), boxes_(mask.shape.columns) {
    direction.field->boxes(row, split, boxes_);
    if (ruler_.rule() != Ruler::Rule::pyfai) return;
    row_math::reach_bins(boxes_, &mask.at(row, 0), ruler_.even_bins(), reaches_.emplace(mask.shape.columns));
  }

  const Shares& at(std::size_t column) {
    shares_.clear();
    if (!reaches_) {
      ruler_.spread(boxes_.at(column), shares_);
      return shares_;
    }
    for (std::int32_t index = 0; index < reaches_->count[column]; ++index) {
      shares_.push_back({.bin = static_cast<std::uint32_t>(reaches_->first[column] + index),
                         .weight = reaches_->weight(column, index)});
    }
    return shares_;
  }

 private:
  const Ruler& ruler_;
  row_math::RowBoxes boxes_;
  std::optional<row_math::RowReaches> reaches_;
  Shares shares_;
};

class UnevenBoxRow {
 public:
  UnevenBoxRow(const BinGrid& grid, const Mask& mask, std::size_t row)
      : grid_(grid), radial_(grid.radial, grid.split, mask, row) {
    if (grid.azimuthal) azimuthal_.emplace(*grid.azimuthal, grid.split, mask, row);
  }

  void operator()(std::size_t column, Shares& shares) {
    const Shares& rings = radial_.at(column);
    if (rings.empty()) return;
    const auto stride = static_cast<std::uint32_t>(grid_.radial_bins());
    for (const Share& slice : azimuthal_ ? azimuthal_->at(column) : whole_) {
      for (const Share& ring : grid_.sum_radial ? whole_ : rings) {
        shares.push_back({.bin = slice.bin * stride + ring.bin, .weight = slice.weight * ring.weight});
      }
    }
  }

 private:
  const BinGrid& grid_;
  SpreadRow radial_;
  std::optional<SpreadRow> azimuthal_;
  const Shares whole_{{.bin = 0, .weight = 1}};
};

}  // namespace

SparseMatrix split_boxes(const BinGrid& grid, const Mask& mask, ThreadPool& pool) {
  if (grid.radial.ruler.rule() == Ruler::Rule::exact ||
      (grid.azimuthal && grid.azimuthal->ruler.rule() == Ruler::Rule::exact)) {
    return build_matrix_from_shares(mask, grid.bins(), pool,
                                    [&](std::size_t row) { return UnevenBoxRow(grid, mask, row); });
  }
  return build_matrix(mask.shape, grid.bins(), pool, [&] { return std::make_unique<EvenBoxSplitter>(grid, mask); });
}

}  // namespace ringstream
