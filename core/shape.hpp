#pragma once

#include <cstddef>
#include <string>

namespace ringstream {

/// The size of an image. Formats disagree on the order of the two, so always name them when making one.
struct Shape {
  std::size_t rows = 0;
  std::size_t columns = 0;

  [[nodiscard]] constexpr std::size_t pixels() const { return rows * columns; }
  friend constexpr bool operator==(Shape, Shape) = default;
};

/// The largest frame accepted anywhere: seven times an Eiger 16M.
inline constexpr std::size_t max_frame_pixels = std::size_t{1} << 27U;

inline std::string to_string(Shape shape) {
  return std::to_string(shape.rows) + " rows x " + std::to_string(shape.columns) + " columns";
}

}  // namespace ringstream
