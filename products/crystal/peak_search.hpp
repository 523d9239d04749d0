#pragma once

#include <vector>

#include "products/crystal/pattern.hpp"

namespace ringstream::crystal {

/// A peak of any phase, roughly measured.
struct SeenPeak {
  double position = 0;
  double sigma = 0;
  double width = 0;
  double area = 0;
  /// The area over its error.
  double significance = 0;
};

/// Finds the stretches where a pattern is clearly concave, with boxes of rising size. It needs no background. It keeps
/// only its memory from one pattern to the next.
class PeakSearch {
 public:
  void search(const fitting::Points& points);

  /// By rising position.
  [[nodiscard]] std::span<const SeenPeak> peaks() const { return peaks_; }
  /// What the points' sigmas must be multiplied by.
  [[nodiscard]] double noise() const { return noise_; }
  /// The error that a peak's area would have there; infinite where there are no data.
  [[nodiscard]] double area_noise(const fitting::Points& points, double position, double width) const;

 private:
  void accumulate(const fitting::Points& points);
  void filter(std::size_t box);
  void find_noise(const fitting::Points& points);
  void take_run(const fitting::Points& points, std::size_t box, std::size_t first, std::size_t end);

  std::size_t size_ = 0;
  /// Running sums, with gaps bridged.
  std::vector<double> values_, variances_, absent_;
  /// The mean correlation at each lag from 1.
  std::vector<double> correlation_;
  std::vector<double> response_, response_variance_, ratios_;
  std::vector<SeenPeak> peaks_;
  double noise_ = 1;
};

}  // namespace ringstream::crystal
