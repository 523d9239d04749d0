#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

namespace ringstream {

/// Above a straight background, in the units of the pattern. NaN where it cannot be found.
struct Peak {
  double area = std::numeric_limits<double>::quiet_NaN();
  /// The centroid.
  double centre = std::numeric_limits<double>::quiet_NaN();
  /// The full width at half the height.
  double width = std::numeric_limits<double>::quiet_NaN();
  double height = std::numeric_limits<double>::quiet_NaN();
};

/// Measures the peak in patterns over one axis. Nothing is fitted, so no frame can fail to converge or take longer.
class PeakMeter {
 public:
  PeakMeter(std::vector<double> positions, std::size_t baseline_bins);

  /// Empty bins are bridged by a straight line.
  Peak measure(std::span<const float> intensity);

 private:
  struct Point {
    double x = 0;
    double y = 0;
  };

  [[nodiscard]] double width_at(double level, std::size_t top) const;

  std::vector<double> positions_;
  std::size_t baseline_bins_;
  /// The valid bins of the pattern at hand.
  std::vector<Point> points_;
};

}  // namespace ringstream
