#include "products/crystal/peak_search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "products/crystal/columns.hpp"

namespace ringstream::crystal {

void PeakSearch::search(const fitting::Points& points) {
  // Noise gives such a peak in one pattern of ten, and the indexing takes that for another phase's.
  constexpr double least_significance = 4;
  peaks_.clear();
  accumulate(points);
  // In bins that are finer than pixels, smaller boxes would take the steps between pixels for peaks.
  const auto smallest = std::clamp<std::size_t>(static_cast<std::size_t>(shared_variance(points)), 1, points.size / 12);
  for (std::size_t box = smallest; box == smallest || 12 * box < points.size; box = 2 * box + (box == 1 || box > 8 ? 1
                                                                                               : box == 2          ? 0
                                                                                                          : -1)) {
    filter(box);
    if (box == smallest) find_noise(points);
    const double limit = least_significance * least_significance * noise_ * noise_;
    for (std::size_t point = 1; point + 1 < points.size; ++point) {
      point = find_response(response_.data(), response_variance_.data(), limit, point, points.size);
      if (point == points.size) break;
      // Nothing narrower than a pixel is a peak.
      const std::size_t at_lag = (box - 1) * points.x.size() + point;
      if (at_lag < points.correlation.size() && points.correlation[at_lag] > (box == 1 ? 0.5 : 0.1)) continue;
      std::size_t first = point;
      while (response_[first - 1] > 0) --first;
      while (response_[point] > 0) ++point;
      take_run(points, box, first, point);
    }
  }
}

void PeakSearch::accumulate(const fitting::Points& points) {
  size_ = points.size;
  for (auto* sums : {&values_, &variances_, &absent_, &response_, &response_variance_}) {
    sums->assign(size_ + 1 + fitting::strands, 0);
  }
  double value = 0;
  double variance = 0;
  double absent = 0;
  std::size_t before = size_;
  std::size_t after = 0;
  for (std::size_t point = 0; point < size_; ++point) {
    if (points.weight[point] > 0) {
      before = point;
      value += points.y[point];
      variance += 1 / (points.weight[point] * points.weight[point]);
    } else {
      while (after < size_ && (after < point || points.weight[after] == 0)) ++after;
      const std::size_t left = before < size_ ? before : after;
      const std::size_t right = after < size_ ? after : before;
      const double share = left == right ? 0 : static_cast<double>(point - left) / static_cast<double>(right - left);
      const double weight = std::min(points.weight[left], points.weight[right]);
      value += points.y[left] + share * (points.y[right] - points.y[left]);
      variance += 3 / (weight * weight);
      ++absent;
    }
    values_[point + 1] = value;
    variances_[point + 1] = variance;
    absent_[point + 1] = absent;
  }
  // Neighbours are much alike, so some of them tell.
  constexpr std::size_t step = 7;
  correlation_.clear();
  for (std::size_t first = 0; first < points.correlation.size(); first += points.x.size()) {
    double sum = 0;
    for (std::size_t point = step / 2; point < size_; point += step) sum += points.correlation[first + point];
    correlation_.push_back(step * sum / static_cast<double>(points.present));
  }
}

void PeakSearch::filter(std::size_t box) {
  // A box less half of each of its neighbours. This is what the correlation does to the variance of that.
  double factor = 1;
  for (std::size_t lag = 1; lag <= correlation_.size(); ++lag) {
    const double boxes = static_cast<double>(lag) / static_cast<double>(box);
    const double overlap = boxes < 1 ? 1.5 - 2.5 * boxes : boxes < 2 ? 1.25 * boxes - 2.25 : 0.75 - boxes / 4;
    if (boxes < 3) factor += 2 * correlation_[lag - 1] * overlap / 1.5;
  }
  const std::size_t first = box + box / 2;
  const std::size_t count = size_ + 1 - 3 * box;
  filter_boxes({values_.data(), variances_.data(), absent_.data(), box, std::max(factor, 0.1)}, &response_[first],
               &response_variance_[first], fitting::padded_length(count));
  for (const auto& [from, end] : {std::pair<std::size_t, std::size_t>(0, first), {first + count, response_.size()}}) {
    std::fill_n(&response_[from], end - from, 0);
    std::fill_n(&response_variance_[from], end - from, 1);
  }
}

void PeakSearch::find_noise(const fitting::Points& points) {
  // The lower third of a normal distribution's squares ends here. Peaks may fill much of the rest.
  constexpr double third_square = 0.1855;
  std::size_t quiet = 0;
  for (std::size_t point = 0; point < size_; ++point) {
    const bool small = response_[point] * response_[point] < 2 * third_square * response_variance_[point];
    quiet += static_cast<std::size_t>(small) & static_cast<std::size_t>(response_[point] != 0);
  }
  noise_ = 1;
  if (points.errors == fitting::Errors::at_least && 3 * quiet > points.present) return;
  ratios_.clear();
  for (std::size_t point = 0; point < points.size; ++point) {
    if (points.weight[point] > 0) ratios_.push_back(response_[point] * response_[point] / response_variance_[point]);
  }
  const auto third = ratios_.begin() + static_cast<std::ptrdiff_t>(ratios_.size() / 3);
  std::ranges::nth_element(ratios_, third);
  const double mean = std::accumulate(ratios_.begin(), ratios_.end(), 0.0) / static_cast<double>(ratios_.size());
  const bool mostly_empty = 8 * std::ranges::count(points.y, 0.0) > std::ssize(points.y) &&
                            *third < third_square * mean && points.present < 2 * points.faint.size() &&
                            mean < 1e3 * *third + 4;
  const double variance = mostly_empty || *third == 0 ? mean : *third / third_square;
  const bool believed = points.errors == fitting::Errors::at_least && (variance < 2 || mostly_empty);
  noise_ = believed ? 1 : std::sqrt(variance);
}

void PeakSearch::take_run(const fitting::Points& points, std::size_t box, std::size_t first, std::size_t end) {
  const auto size = static_cast<double>(box);
  double sum = 0;
  double moment = 0;
  std::size_t top = first;
  for (std::size_t point = first; point < end; ++point) {
    sum += response_[point];
    moment += response_[point] * points.x[point];
    if (response_[point] > response_[top]) top = point;
  }
  // It runs from one point of inflection to the other, which the boxes have moved apart.
  const double length = static_cast<double>(end - first - 1) +
                        response_[first] / (response_[first] - response_[first - 1]) +
                        response_[end - 1] / (response_[end - 1] - response_[end]);
  const double variance = std::max(length * length - size * size, length * length / 4) / 4;
  const double smeared = variance + 0.34 * size * size;
  const double pitch = (points.x[top + 1] - points.x[top - 1]) / 2;
  // A box of an even size has its middle between two points.
  SeenPeak peak{.position = moment / sum - (box % 2 == 0 ? pitch / 2 : 0),
                .width = 2.355 * std::sqrt(variance) * pitch,
                .area = response_[top] * pitch * 5 * smeared * std::sqrt(smeared) / (size * size * size),
                .significance = response_[top] / (noise_ * std::sqrt(response_variance_[top]))};
  peak.sigma = 0.5 * peak.width / std::max(peak.significance, 1.0);
  const double reach = 0.5 * size * pitch;
  const auto from = std::ranges::lower_bound(peaks_, points.x[first - 1] - reach, {}, &SeenPeak::position);
  const auto to = std::ranges::upper_bound(peaks_, points.x[end] + reach, {}, &SeenPeak::position);
  // The smallest box that sees a peak well is least disturbed by its neighbours. A run that is cut off by the end of
  // the data may be an edge.
  if (from == to) {
    if (response_[first - 1] < 0 && response_[end] < 0) peaks_.insert(from, peak);
  } else if (to - from == 1 && from->significance < 12 && peak.significance > 1.15 * from->significance &&
             peak.width < 4 * from->width && std::abs(peak.position - from->position) < 0.5 * peak.width) {
    *from = peak;
  }
}

double PeakSearch::area_noise(const fitting::Points& points, double position, double width) const {
  if (position - width < points.x.front() || position + width > points.x[points.size - 1]) return HUGE_VAL;
  const std::size_t first = point_at(points, position - width);
  const std::size_t end = std::min(std::max(point_at(points, position + width), first + 2), points.size);
  const auto count = static_cast<double>(end - first);
  if (2 * (absent_[end] - absent_[first]) >= count) return HUGE_VAL;
  const double shared = 1 + 2 * std::accumulate(correlation_.begin(), correlation_.end(), 0.0);
  return 1.3 * noise_ * std::sqrt(shared * (variances_[end] - variances_[first])) * 2 * width / count;
}

}  // namespace ringstream::crystal
