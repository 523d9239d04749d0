#include "reduce/geometry/field.hpp"

#include <mutex>
#include <vector>

#include "reduce/geometry/large_arrays.hpp"

namespace ringstream {
namespace {

/// The coordinate at the points (row + offset, column + offset) of a grid.
template <typename T>
std::unique_ptr<T[]> sample_coordinate(const Placement& placement, const Coordinate& coordinate, Shape grid,
                                       double offset, Rounding rounding, ThreadPool& pool) {
  auto samples = large_uninitialised_array<T>(grid.pixels(), pool);
  for_each_band(grid.rows, pool, [&](std::size_t first, std::size_t end) {
    std::vector<LabPoint> points(grid.columns);
    std::vector<double> values(grid.columns);
    for (std::size_t row = first; row < end; ++row) {
      placement.place(static_cast<double>(row) + offset, offset, rounding, points);
      coordinate.evaluate(points, values);
      std::copy(values.begin(), values.end(), &samples[row * grid.columns]);
    }
  });
  return samples;
}

/// d and log q are infinite on the beam, which must not stretch the range.
void widen_range(Range& range, const Range& by) {
  if (!std::isfinite(by.high - by.low)) return;
  range.low = std::min(range.low, by.low);
  range.high = std::max(range.high, by.high);
}

}  // namespace

double FieldRow::half_width_near_jump(std::size_t column) const {
  const double centre = centres[column];
  double half = 0;
  for (const double corner : corners(column)) {
    double distance = std::abs(corner - centre);
    if (quantity == Quantity::chi) distance = std::min(distance, full_turn - distance);
    // q∥ changes sign across the missing wedge, which must stay empty.
    if (quantity == Quantity::q_in_plane) distance = std::abs(std::abs(corner) - std::abs(centre));
    if (std::isfinite(distance)) half = std::max(half, distance);
  }
  return half;
}

void Field::prepare(Split split, ThreadPool& pool) {
  const Shape frame = placement_->frame();
  if (!centres_) centres_ = sample_coordinate<double>(*placement_, coordinate_, frame, 0.5, Rounding::float64, pool);
  if (!corners_ && split != Split::none) {
    const Shape grid{.rows = frame.rows + 1, .columns = frame.columns + 1};
    corners_ = sample_coordinate<float>(*placement_, coordinate_, grid, 0, corner_rounding_, pool);
  }
}

FieldRow Field::row(std::size_t index, Split split) const {
  const std::size_t columns = placement_->frame().columns;
  FieldRow result{.quantity = coordinate_.quantity, .centres = &centres_[index * columns]};
  if (split != Split::none) {
    result.upper = &corners_[index * (columns + 1)];
    result.lower = result.upper + columns + 1;
    if (placement_->flip_rows()) std::swap(result.upper, result.lower);
  }
  return result;
}

Range Field::extent(const Mask& mask, Split split, ThreadPool& pool) const {
  constexpr Range nothing{.low = HUGE_VAL, .high = -HUGE_VAL};
  Range whole = nothing;
  std::mutex mutex;
  for_each_band(mask.shape.rows, pool, [&](std::size_t first, std::size_t end) {
    Range band = nothing;
    for (std::size_t index = first; index < end; ++index) {
      const FieldRow line = row(index, split);
      const std::uint8_t* masked = &mask.at(index, 0);
      for (std::size_t column = 0; column < mask.shape.columns; ++column) {
        if (masked[column] != 0) continue;
        widen_range(band, split == Split::full ? extent_of(line.corners(column)) : line.box(column));
      }
    }
    const std::scoped_lock lock(mutex);
    widen_range(whole, band);
  });
  return whole;
}

}  // namespace ringstream
