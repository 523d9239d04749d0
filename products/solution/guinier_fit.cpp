#include "products/solution/guinier_fit.hpp"

#include <algorithm>
#include <numeric>

namespace ringstream::solution {
namespace {

/// In q·Rg: where a range ends at the latest, as those that BioXTAS RAW finds do, and the latest that one may begin.
constexpr double guinier_end = 1.35;
constexpr double latest_guinier_start = 1.0;
constexpr std::size_t fewest_guinier_points = 5;

/// How far the law's next term varies among compact particles. A sphere has −0.008, and a disc 0.
constexpr double usual_bend_sigma = 0.008;

/// 0 up to `from`, and 1 from `to` on.
double ramp(double value, double from, double to) { return std::clamp((value - from) / (to - from), 0.0, 1.0); }

/// For exponents of a few units. No library function, which could round differently on another processor.
double small_exp(double exponent) {
  const double x = std::clamp(exponent, -16.0, 16.0) / 32;
  double value = 1 + x * (1 + x * (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * (1. / 120)))));
  for (int doubling = 0; doubling < 5; ++doubling) value *= value;
  return value;
}

double dot_of_three(const std::array<double, 3>& one, const std::array<double, 3>& other) {
  return one[0] * other[0] + one[1] * other[1] + one[2] * other[2];
}

/// In place. False unless it is positive definite.
bool invert_three(std::array<std::array<double, 3>, 3>& matrix) {
  for (std::size_t pivot = 0; pivot < 3; ++pivot) {
    const double scale = 1 / matrix[pivot][pivot];
    if (!std::isfinite(scale) || scale <= 0) return false;
    matrix[pivot][pivot] = 1;
    for (double& entry : matrix[pivot]) entry *= scale;
    for (std::size_t row = 0; row < 3; ++row) {
      if (row == pivot) continue;
      const double factor = matrix[row][pivot];
      matrix[row][pivot] = 0;
      for (std::size_t column = 0; column < 3; ++column) matrix[row][column] -= factor * matrix[pivot][column];
    }
  }
  return true;
}

std::size_t lags_of(const fitting::Points& points) { return points.correlation.size() / points.x.size(); }

/// The first point from `from` up to `limit` whose q is greater.
std::size_t point_beyond(const fitting::Points& points, std::size_t from, std::size_t limit, double q) {
  const double* const x = points.x.data();
  return static_cast<std::size_t>(std::upper_bound(x + from, x + limit, q) - x);
}

}  // namespace

std::string_view reason_for(GuinierFailure failure) {
  constexpr std::array<std::string_view, 6> reasons{
      "",
      "too few bins have a value",
      "no signal falls off from the lowest angles",
      "no range follows Guinier's law: the sample is aggregated, or too large for these bins",
      "it is too noisy",
      "the curve levels off, as it does while a buffer is not subtracted"};
  return reasons.at(static_cast<std::size_t>(failure));
}

double GuinierFitter::Law::at(BinSpread bin) const {
  const double t = bin.square * square;
  // The mean of exp(−t / 3) is higher than its value at the mean, by half the variance of the exponent.
  return i0 * small_exp(t * (-1. / 3 + t * bend) + bin.variance * square * square / 18);
}

GuinierFitter::Vector GuinierFitter::Law::slopes(BinSpread bin, double value) const {
  const double t = bin.square * square;
  return {value, value * (t * (-1. / 3 + 2 * t * bend) + bin.variance * square * square / 9), value * t * t};
}

GuinierResult GuinierFitter::fit(fitting::Points& points, std::span<const BinSpread> spreads, std::size_t first,
                                 std::size_t end) {
  points_ = &points;
  spreads_ = spreads;
  const auto is_there = [](double weight) { return weight > 0; };
  while (first < end && !is_there(points.weight[first])) ++first;
  const auto present = std::ranges::count_if(std::span(points.weight).subspan(first, end - first), is_there);
  if (static_cast<std::size_t>(present) < fewest_guinier_points) return {.failure = GuinierFailure::no_data};
  model_ = points.y;
  weights_.resize(points.size);
  measure_noise();

  GuinierFailure failure = GuinierFailure::no_signal;
  // The earliest start from which the law holds. A beam stop's shadow and stray light spoil the first bins.
  for (begin_ = first; begin_ + fewest_guinier_points <= end;) {
    std::size_t skipped = 1 + (begin_ - first) / 3;
    const double fall = is_there(points.weight[begin_]) ? guess(end) : 0;
    // Noise alone falls by three sigmas now and then.
    if (fall > 5) failure = GuinierFailure::no_range;
    if (fall > 0 && settle(end)) {
      const std::size_t straying = straying_points();
      if (straying == 0) {
        const double quality = smoothness(first);
        const double bend = law_.bend;
        return straighten(end) ? result(quality, bend) : GuinierResult{.failure = failure};
      }
      skipped = 1 + std::min(straying / 3, 1 + (begin_ - first) / 2);
    }
    begin_ += is_there(points.weight[begin_]) ? skipped : 1;
  }
  return {.failure = failure};
}

double GuinierFitter::variance_of(std::size_t point) const {
  const double sigma = points_->spread[point] / points_->weight[point];
  return noise_ * sigma * sigma;
}

BinSpread GuinierFitter::bin_of(std::size_t point) const {
  return spreads_.empty() ? BinSpread{.square = points_->x[point] * points_->x[point]} : spreads_[point];
}

void GuinierFitter::measure_noise() {
  const fitting::Points& points = *points_;
  const double shared = std::accumulate(points.correlation.begin(), points.correlation.end(), 0.0);
  sharing_ = std::max(1.0, 1 + 2 * shared / static_cast<double>(points.present));
  noise_ = 1;
  if (points.errors < fitting::Errors::relative) return;
  // From second differences of bins that share no pixel.
  const std::size_t apart = std::min(lags_of(points) + 1, points.size / 8 + 1);
  scratch_.clear();
  for (std::size_t middle = apart; middle + apart < points.size; ++middle) {
    const std::size_t before = middle - apart;
    const std::size_t after = middle + apart;
    if (points.weight[before] * points.weight[middle] * points.weight[after] == 0) continue;
    const double difference = points.y[before] - 2 * points.y[middle] + points.y[after];
    scratch_.push_back(difference * difference / (variance_of(before) + 4 * variance_of(middle) + variance_of(after)));
  }
  if (scratch_.empty()) return;
  const auto median = scratch_.begin() + std::ssize(scratch_) / 2;
  std::ranges::nth_element(scratch_, median);
  constexpr double median_of_a_squared_normal = 0.4549;
  const double mean = std::accumulate(scratch_.begin(), scratch_.end(), 0.0) / static_cast<double>(scratch_.size());
  noise_ = *median > 0 ? *median / median_of_a_squared_normal : mean;
}

/// Lengthens a straight line in q² until it has fallen as far as the law does by the end of its range.
double GuinierFitter::guess(std::size_t limit) {
  constexpr double fall_at_the_end = 0.455;
  constexpr double sure = 3;
  const fitting::Points& points = *points_;
  double total = 0;
  double sum_u = 0;
  double sum_uu = 0;
  double sum_y = 0;
  double sum_uy = 0;
  std::size_t count = 0;
  double fall = 0;
  for (std::size_t point = begin_; point < limit; ++point) {
    const double weight = points.weight[point] * points.weight[point];
    if (weight == 0) continue;
    const double u = points.x[point] * points.x[point];
    total += weight;
    sum_u += weight * u;
    sum_uu += weight * u * u;
    sum_y += weight * points.y[point];
    sum_uy += weight * u * points.y[point];
    if (++count < fewest_guinier_points) continue;
    // Both are the line's times the determinant.
    const double determinant = total * sum_uu - sum_u * sum_u;
    const double drop = sum_u * sum_y - total * sum_uy;
    const double top = sum_uu * sum_y - sum_u * sum_uy;
    const double variance = noise_ * sharing_ * total * determinant;
    fall = top > 0 && drop > 0 && drop * drop > sure * sure * variance ? drop / std::sqrt(variance) : 0;
    if (fall == 0) continue;
    law_ = {.i0 = top / determinant, .square = guinier_end * guinier_end * drop / top / fall_at_the_end};
    if (drop * u >= fall_at_the_end * top) break;
  }
  return fall;
}

/// Fits the law, and moves the end of the range to where the fit wants it.
bool GuinierFitter::settle(std::size_t limit) {
  const auto fit_to = [&](double end) { return fit_up_to(end / std::sqrt(law_.square), limit); };
  if (!fit_to(guinier_end)) return false;
  // A range that followed the noise of its own fit would be long where Rg came out low and short where high, and the
  // sigma would be wrong. So a noisy curve's range is set by a longer fit, which is far steadier.
  constexpr double noisy = 0.03;
  constexpr double longer_end = 2;
  is_noisy_ = std::sqrt(inverse_[1][1]) / 2 > noisy;
  for (int round = 0; is_noisy_ && round < 2; ++round) {
    if (!fit_to(longer_end)) return false;
  }
  const double end = guinier_end / std::sqrt(law_.square);
  if (!fit_up_to(end, limit) || !(is_noisy_ ? fit_up_to(end, limit) : fit_to(guinier_end))) return false;
  return points_->x[begin_] * std::sqrt(law_.square) <= latest_guinier_start;
}

/// Fits the plain law, as other programs do, up to where its own Rg puts the end.
bool GuinierFitter::straighten(std::size_t limit) {
  law_.bend = 0;
  if (!fit_up_to(points_->x[end_ - 1], limit, Form::straight)) return false;
  return is_noisy_ || fit_up_to(guinier_end / std::sqrt(law_.square), limit, Form::straight);
}

bool GuinierFitter::fit_up_to(double q, std::size_t limit, Form form) {
  end_ = point_beyond(*points_, begin_, limit, q);
  while (end_ > begin_ && points_->weight[end_ - 1] == 0) --end_;
  weigh();
  if (used_ < fewest_guinier_points) return false;
  if (form == Form::straight) return refine(0, 1e-9);
  // A curve that is still high further out is a chain's or a rod's, which bend the other way: by 0.028 and 0.024.
  const std::optional<Level> shoulder = height(2, 3);
  return refine(shoulder ? 0.026 * ramp(shoulder->value - shoulder->sigma, 0.16, 0.27) : 0, usual_bend_sigma);
}

/// A bin's own sigma is lower where its count came out low, and would pull the fit down. So neighbours give its weight.
void GuinierFitter::weigh() {
  fitting::Points& points = *points_;
  for (std::size_t point = begin_; point < end_; ++point) model_[point] = law_.at(bin_of(point));
  points.expect(model_);
  const std::size_t length = end_ - begin_;
  scratch_.assign(2 * (length + 1), 0);
  const std::span sums = std::span(scratch_).first(length + 1);
  const std::span counts = std::span(scratch_).last(length + 1);
  for (std::size_t index = 0; index < length; ++index) {
    const double weight = points.weight[begin_ + index];
    sums[index + 1] = sums[index] + weight * weight;
    counts[index + 1] = counts[index] + (weight > 0 ? 1 : 0);
  }
  used_ = static_cast<std::size_t>(counts.back());
  const std::size_t reach = std::max<std::size_t>(3, length / 6);
  for (std::size_t index = 0; index < length; ++index) {
    const std::size_t low = index - std::min(index, reach);
    const std::size_t high = std::min(length, index + reach + 1);
    const double own = points.weight[begin_ + index] * points.weight[begin_ + index];
    const double usual = (sums[high] - sums[low]) / std::max(counts[high] - counts[low], 1.0);
    // One that has only a sliver of a pixel keeps its own.
    weights_[begin_ + index] = (4 * own < usual ? own : usual) / (noise_ * sharing_);
  }
}

/// Least squares in the intensities, since a logarithm would be biased and have no place for those below zero. The
/// bend is held near what is usual, and goes its own way as far as the data show it.
bool GuinierFitter::refine(double usual_bend, double bend_sigma) {
  const fitting::Points& points = *points_;
  for (int round = 0; round < 30; ++round) {
    Matrix normal{};
    normal[2][2] = 1 / (bend_sigma * bend_sigma);
    Vector pull{0, 0, normal[2][2] * (usual_bend - law_.bend)};
    for (std::size_t point = begin_; point < end_; ++point) {
      const double value = law_.at(bin_of(point));
      const Vector slopes = law_.slopes(bin_of(point), value);
      for (std::size_t row = 0; row < 3; ++row) {
        const double weighted = weights_[point] * slopes[row];
        pull[row] += weighted * (points.y[point] - value);
        for (std::size_t column = 0; column < 3; ++column) normal[row][column] += weighted * slopes[column];
      }
    }
    inverse_ = normal;
    if (!invert_three(inverse_)) return false;
    Vector step{};
    for (std::size_t row = 0; row < 3; ++row) step[row] = dot_of_three(inverse_[row], pull);
    const double part = 0.4 / std::max({0.4, std::abs(step[0]), std::abs(step[1])});
    law_ = {.i0 = law_.i0 * (1 + part * step[0]),
            .square = law_.square * (1 + part * step[1]),
            .bend = law_.bend + part * step[2]};
    // That is the step's square, in sigmas.
    if (!(dot_of_three(step, pull) < 1e-3)) continue;
    for (std::size_t point = begin_; point < end_; ++point) model_[point] = law_.at(bin_of(point));
    return true;
  }
  return false;
}

/// The scatter about the law over what the errors lead one to expect.
double GuinierFitter::misfit() const {
  double found = 0;
  double expected = 0;
  for (std::size_t point = begin_; point < end_; ++point) {
    if (weights_[point] == 0) continue;
    const double residual = points_->y[point] - model_[point];
    found += weights_[point] * residual * residual;
    expected += weights_[point] * variance_of(point);
  }
  const auto count = static_cast<double>(used_);
  return found / expected * count / std::max(count - 2 * sharing_, 1.0);
}

std::size_t GuinierFitter::straying_points() const {
  constexpr double sure = 3.5;
  // Less than this part of the intensity is within what a detector's own unevenness does.
  constexpr double least_part = 0.005;
  const fitting::Points& points = *points_;
  const double scatter = std::clamp(misfit(), 1.0, 2.0);
  Vector slope_sums{};
  double residuals = 0;
  double total = 0;
  double worst = sure * sure * scatter;
  std::size_t straying = 0;
  for (std::size_t count = 1; 3 * count <= 2 * (end_ - begin_); ++count) {
    const std::size_t point = begin_ + count - 1;
    const Vector slopes = law_.slopes(bin_of(point), model_[point]);
    for (std::size_t row = 0; row < 3; ++row) slope_sums[row] += weights_[point] * slopes[row];
    residuals += weights_[point] * (points.y[point] - model_[point]);
    total += weights_[point];
    // The fit has taken up a part of their sum's variance.
    double variance = total;
    for (std::size_t row = 0; row < 3; ++row) variance -= slope_sums[row] * dot_of_three(inverse_[row], slope_sums);
    if (variance < 0.02 * total || residuals * residuals <= worst * variance) continue;
    if (std::abs(residuals) < least_part * law_.i0 * variance) continue;
    worst = residuals * residuals / variance;
    straying = count;
  }
  // No single kind of particle bends so much.
  const bool is_bent = law_.bend < -0.03 || law_.bend > 0.05;
  return straying == 0 && is_bent ? used_ / 2 : straying;
}

std::optional<GuinierFitter::Level> GuinierFitter::height(double from, double to) const {
  const fitting::Points& points = *points_;
  const double rg = std::sqrt(law_.square);
  const std::size_t end = point_beyond(points, 0, points.size, to / rg);
  double sum = 0;
  double variance = 0;
  double count = 0;
  double middle = 0;
  for (std::size_t point = point_beyond(points, 0, end, from / rg); point < end; ++point) {
    if (points.weight[point] == 0) continue;
    sum += points.y[point];
    variance += variance_of(point);
    middle += points.x[point] * rg;
    ++count;
  }
  // A curve that ends early in the stretch would seem high.
  if (count == 0 || middle / count < from + 0.3 * (to - from)) return std::nullopt;
  return Level{sum / count / law_.i0, std::sqrt(sharing_ * variance) / count / law_.i0};
}

double GuinierFitter::upturn(std::size_t first) const {
  const fitting::Points& points = *points_;
  double total = 0;
  double excess = 0;
  double most = 0;
  for (std::size_t point = begin_; point-- > first;) {
    if (points.weight[point] == 0) continue;
    const double weight = points.weight[point] * points.weight[point] / (noise_ * sharing_);
    total += weight;
    excess += weight * (points.y[point] - law_.at(bin_of(point)));
    most = std::max(most, (excess - 2 * std::sqrt(total)) / total / law_.i0);
  }
  return most;
}

double GuinierFitter::scale_of_errors() const {
  const double scatter = misfit();
  const double doubt = 2 * std::sqrt(2 * sharing_ / static_cast<double>(used_));
  if (scatter > 1 + doubt) return scatter;
  // A few bins can lie near the line by chance, so errors shrink only as far as is sure.
  return points_->errors == fitting::Errors::at_least ? 1 : std::min(scatter * (1 + doubt) * (1 + doubt), 1.0);
}

double GuinierFitter::smoothness(std::size_t first) const {
  const double start = points_->x[begin_] * std::sqrt(law_.square);
  const double spoilt = 0.9 * ramp(upturn(first), 0.005, 0.03) * ramp(start, 0.1, 0.4);
  return (1 - spoilt) / (1 + std::max(scale_of_errors() - 1, 0.0) / 6);
}

GuinierResult GuinierFitter::result(double smoothness, double bend) const {
  const fitting::Points& points = *points_;
  const double scale = scale_of_errors();

  // Of the logarithm of `i0` or `square`: what each point moves it by, with those that share its pixels.
  const auto relative_sigma = [&](const Vector& row) {
    const auto effect = [&](std::size_t point) {
      if (weights_[point] == 0) return 0.0;
      return dot_of_three(row, law_.slopes(bin_of(point), model_[point])) * weights_[point] *
             std::sqrt(variance_of(point));
    };
    double variance = 0;
    for (std::size_t point = begin_; point < end_; ++point) {
      const double own = effect(point);
      variance += own * own;
      for (std::size_t lag = 1; lag <= lags_of(points) && point + lag < end_; ++lag) {
        const double coefficient = points.correlation[(lag - 1) * points.x.size() + point];
        if (coefficient != 0) variance += 2 * coefficient * own * effect(point + lag);
      }
    }
    return std::sqrt(scale * variance);
  };
  const double rg = std::sqrt(law_.square);
  // Wide bins and split pixels blur the curve. Unless the law has allowed for that, it lowers I(0) and Rg by up to
  // about this part.
  const double width = sharing_ * (points.x[end_ - 1] - points.x[begin_]) / static_cast<double>(end_ - 1 - begin_);
  const double blur = spreads_.empty() ? width * width * law_.square / 12 : 0;
  const auto joined = [](double one, double other) { return std::sqrt(one * one + other * other); };
  const double rg_part = joined(relative_sigma(inverse_[1]) / 2, blur);
  const double i0_part = joined(relative_sigma(inverse_[0]), blur);
  if (!std::isfinite(rg_part + i0_part) || rg_part > 0.25 || i0_part > 0.2) {
    return {.failure = GuinierFailure::too_noisy};
  }
  // Even a thin rod has fallen to a fifth by there.
  const std::optional<Level> tail = height(3, 6);
  if (tail && tail->value - 2 * tail->sigma > 0.25) return {.failure = GuinierFailure::levels_off};
  // In a curve that ends sooner, it has fallen to 0.29.
  const std::optional<Level> flank = tail ? std::nullopt : height(2.5, 4);
  if (flank && flank->value - 2 * flank->sigma > 0.33) return {.failure = GuinierFailure::levels_off};

  const double start = points.x[begin_] * rg;
  const double end = points.x[end_ - 1] * rg;
  double quality = smoothness * (1 - ramp(rg_part, 0.02, 0.27));
  quality *= 0.4 + 0.6 * ramp(static_cast<double>(used_), 4, 10);
  quality *= 0.2 + 0.8 * ramp(end - start, 0.2, 0.7);
  // The plain law makes a chain, a rod or a mixture too small. They stay high further out, and bend upwards before
  // that.
  const std::optional<Level> shoulder = height(2, 3);
  quality *= 1 - 0.6 * std::max(shoulder ? ramp(shoulder->value, 0.2, 0.25) : 0, ramp(bend, 0.01, 0.02));
  return {.rg = rg,
          .rg_sigma = rg * rg_part,
          .i0 = law_.i0,
          .i0_sigma = law_.i0 * i0_part,
          .q_min = points.x[begin_],
          .q_max = points.x[end_ - 1],
          .quality = quality};
}

}  // namespace ringstream::solution
