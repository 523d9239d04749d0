#include "reduce/recipe/peak.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ringstream {

PeakMeter::PeakMeter(std::vector<double> positions, std::size_t baseline_bins)
    : positions_(std::move(positions)), baseline_bins_(baseline_bins) {}

Peak PeakMeter::measure(std::span<const float> intensity) {
  points_.clear();
  for (std::size_t bin = 0; bin < intensity.size(); ++bin) {
    if (std::isfinite(intensity[bin])) points_.push_back({positions_[bin], intensity[bin]});
  }
  if (points_.size() <= 2 * baseline_bins_) return {};

  const auto mean = [](std::span<const Point> points) {
    Point sum;
    for (const Point& point : points) sum = {sum.x + point.x, sum.y + point.y};
    const auto count = static_cast<double>(points.size());
    return Point{sum.x / count, sum.y / count};
  };
  const Point left = mean(std::span(points_).first(baseline_bins_));
  const Point right = mean(std::span(points_).last(baseline_bins_));
  const double slope = (right.y - left.y) / (right.x - left.x);
  for (Point& point : points_) point.y -= left.y + slope * (point.x - left.x);

  double area = 0;
  double moment = 0;
  for (std::size_t index = 1; index < points_.size(); ++index) {
    const Point a = points_[index - 1];
    const Point b = points_[index];
    area += (b.x - a.x) * (a.y + b.y) / 2;
    moment += (b.x - a.x) * (a.x * a.y + b.x * b.y) / 2;
  }

  const auto top = std::ranges::max_element(points_, {}, &Point::y);
  Peak peak{.area = area, .height = top->y};
  // With noise alone the centroid can land anywhere.
  const double centre = moment / area;
  if (area > 0 && centre >= points_.front().x && centre <= points_.back().x) {
    peak.centre = centre;
    peak.width = width_at(top->y / 2, static_cast<std::size_t>(top - points_.begin()));
  }
  return peak;
}

double PeakMeter::width_at(double level, std::size_t top) const {
  std::size_t low = top;
  while (low > 0 && points_[low].y > level) --low;
  std::size_t high = top;
  while (high + 1 < points_.size() && points_[high].y > level) ++high;
  if (points_[low].y > level || points_[high].y > level) return std::numeric_limits<double>::quiet_NaN();

  const auto crossing = [&](Point below, Point above) {
    return below.x + (above.x - below.x) * (level - below.y) / (above.y - below.y);
  };
  return crossing(points_[high], points_[high - 1]) - crossing(points_[low], points_[low + 1]);
}

}  // namespace ringstream
