#pragma once

#include <cstdint>
#include <vector>

namespace ringstream {

/// The most rows, and the most columns, of a spot. What is larger is taken for part of a ring.
inline constexpr int largest_spot = 30;
inline constexpr std::uint32_t largest_spot_box = 31;

/// What makes a spot: see docs/reference/spots-and-maps.md.
struct SpotSearch {
  /// In standard deviations of counting, above the mean of the box.
  double threshold = 3;
  /// How many times farther its peak must rise above the background than the brightest pixel of its rim.
  double contrast = 3;
  /// What one photon adds to a pixel.
  double gain = 1;
  /// The side of the square around a pixel, which is odd.
  std::uint32_t box = 11;
  std::uint32_t min_pixels = 3;
  std::uint32_t max_spots = 10000;

  friend bool operator==(const SpotSearch&, const SpotSearch&) = default;
};

struct Spot {
  /// Of its centroid. A pixel's centre is at whole numbers.
  float row;
  float column;
  /// Above the background.
  float intensity;
  std::uint16_t pixels;
  /// The pixels in and right beside its bounding box that are masked, flagged or beyond the frame.
  std::uint16_t missing;

  friend bool operator==(const Spot&, const Spot&) = default;
};

struct FrameSpots {
  /// Lists the `most` most intense of those found, and of equal ones the earlier.
  FrameSpots(std::vector<Spot> found, std::uint32_t most);

  std::uint32_t count;
  /// In the order of their first pixels.
  std::vector<Spot> listed;
};

}  // namespace ringstream
