#include "reduce/recipe/mask_fit.hpp"

#include <algorithm>

namespace ringstream {
namespace {

/// Fewer dead pixels may be hit by chance.
constexpr std::size_t fewest_telling_pixels = 10;
/// People widen what they mask by a few pixels, so its surroundings begin further out.
constexpr std::size_t surroundings_distance = 8;

/// How much of some dead pixels a mask hides, and how much of the live ones around them. A mask that traces them
/// differs in the two, and one that merely lies over them does not.
class MaskCover {
 public:
  MaskCover(const Mask& mask, bool turned, const Mask& dead) : mask_(mask), turned_(turned), dead_(dead) {}

  void add(std::size_t row, std::size_t column) {
    count(on_, row, column);
    constexpr std::size_t step = surroundings_distance;
    // Below zero these wrap to beyond the frame.
    for (const auto& [y, x] : {std::pair{row - step, column}, std::pair{row + step, column},
                               std::pair{row, column - step}, std::pair{row, column + step}}) {
      if (y < dead_.shape.rows && x < dead_.shape.columns && dead_.at(y, x) == 0) count(around_, y, x);
    }
  }

  [[nodiscard]] bool tells() const { return on_.all >= fewest_telling_pixels; }
  [[nodiscard]] double on() const { return on_.share(); }
  [[nodiscard]] double around() const { return around_.share(); }

 private:
  struct Tally {
    std::size_t hidden = 0;
    std::size_t all = 0;

    [[nodiscard]] double share() const { return all == 0 ? 0 : static_cast<double>(hidden) / static_cast<double>(all); }
  };

  void count(Tally& tally, std::size_t row, std::size_t column) const {
    ++tally.all;
    if (mask_.at(turned_ ? mask_.shape.rows - 1 - row : row, column) != 0) ++tally.hidden;
  }

  const Mask& mask_;
  bool turned_;
  const Mask& dead_;
  Tally on_;
  Tally around_;
};

}  // namespace

Mask upside_down_if(bool flip, Mask mask) {
  if (!flip) return mask;
  const Shape shape = mask.shape;
  for (std::size_t row = 0; row < shape.rows / 2; ++row) {
    std::swap_ranges(&mask.at(row, 0), &mask.at(row, 0) + shape.columns, &mask.at(shape.rows - 1 - row, 0));
  }
  return mask;
}

bool fits_only_upside_down(const Mask& mask, const Mask& dead) {
  MaskCover as_it_is(mask, false, dead);
  MaskCover turned(mask, true, dead);
  for (std::size_t row = 0; row < dead.shape.rows; ++row) {
    for (std::size_t column = 0; column < dead.shape.columns; ++column) {
      if (dead.at(row, column) == 0 || dead.at(dead.shape.rows - 1 - row, column) != 0) continue;
      as_it_is.add(row, column);
      turned.add(row, column);
    }
  }
  return turned.tells() && turned.on() >= 0.5 && std::max(turned.around(), as_it_is.on()) < turned.on() / 2;
}

bool fits_only_inverted(const Mask& mask, const Mask& dead) {
  MaskCover cover(mask, false, dead);
  for (std::size_t row = 0; row < dead.shape.rows; ++row) {
    for (std::size_t column = 0; column < dead.shape.columns; ++column) {
      if (dead.at(row, column) != 0) cover.add(row, column);
    }
  }
  return cover.tells() && cover.on() < 0.01 && cover.around() > 0.5;
}

}  // namespace ringstream
