#include "products/crystal/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "products/crystal/columns.hpp"

namespace ringstream::crystal {
namespace {

/// The covariance of each joined point with itself and with those that follow, where the points have these sigmas.
void join_covariances(const fitting::Points& from, std::span<const double> sigmas, std::size_t factor,
                      std::span<double> own, std::span<double> with_later, std::size_t length) {
  const std::size_t count = sigmas.size() / factor;
  for (std::size_t joined = 0; joined < count; ++joined) {
    for (const double sigma : sigmas.subspan(joined * factor, factor)) own[joined] += sigma * sigma;
  }
  for (std::size_t lag = 1; lag * from.x.size() <= from.correlation.size(); ++lag) {
    const double* const shared = &from.correlation[(lag - 1) * from.x.size()];
    for (std::size_t part = 0; part < factor; ++part) {
      const std::size_t apart = (part + lag) / factor;
      double* const to = apart == 0 ? own.data() : &with_later[(apart - 1) * length];
      const double times = apart == 0 ? 2 : 1;
      for (std::size_t joined = 0, point = part; joined + apart < count; ++joined, point += factor) {
        to[joined] += times * shared[point] * sigmas[point] * sigmas[point + lag];
      }
    }
  }
}

}  // namespace

std::size_t point_at(const fitting::Points& points, double position) {
  // Most axes are even.
  const double* first = points.x.data();
  const auto last = static_cast<double>(points.size - 1);
  const double guess = (position - first[0]) / (first[points.size - 1] - first[0]) * last;
  if (guess > 0 && guess < last) {
    const auto below = static_cast<std::size_t>(guess);
    if (first[below] < position && position <= first[below + 1]) return below + 1;
  }
  // Without branches, which could not be foreseen.
  for (std::size_t count = points.size; count > 1; count -= count / 2) {
    first += count / 2 * static_cast<std::size_t>(first[count / 2 - 1] < position);
  }
  return static_cast<std::size_t>(first - points.x.data()) + (*first < position ? 1 : 0);
}

double pitch_at(const fitting::Points& points, double position) {
  const std::size_t point = std::clamp<std::size_t>(point_at(points, position), 1, points.size - 1);
  return points.x[point] - points.x[point - 1];
}

double shared_variance(const fitting::Points& points) {
  // Neighbours are much alike, so some of them tell.
  constexpr std::size_t step = 7;
  double sum = 0;
  double count = 0;
  for (std::size_t point = 0; point < points.size; point += step) {
    if (points.weight[point] == 0) continue;
    ++count;
    for (std::size_t at = point; at < points.correlation.size(); at += points.x.size()) sum += points.correlation[at];
  }
  return 1 + 2 * sum / std::max(count, 1.0);
}

double correlated_dot(const fitting::Points& points, std::size_t first, std::size_t count, const double* one,
                      const double* other, std::vector<double>& scratch) {
  const std::size_t lags = points.correlation.size() / points.x.size();
  const std::size_t padded = count + lags;
  scratch.resize(3 * padded);
  double* const ones = scratch.data();
  double* const others = ones + padded;
  double* const products = others + padded;
  scale_lowered(one, 0, &points.spread[first], ones, count);
  scale_lowered(other, 0, &points.spread[first], others, count);
  std::fill_n(ones + count, lags, 0);
  std::fill_n(others + count, lags, 0);
  double sum = column_dot(ones, others, count);
  for (std::size_t lag = 1; lag <= lags; ++lag) {
    const double* const shared = &points.correlation[(lag - 1) * points.x.size() + first];
    scale_lowered(ones, 0, shared, products, count);
    const double forwards = column_dot(products, others + lag, count);
    if (one != other) scale_lowered(others, 0, shared, products, count);
    sum += forwards + (one == other ? forwards : column_dot(products, ones + lag, count));
  }
  return sum;
}

bool soften_peaks(fitting::Points& points, double width, double share, double noisy_share) {
  const auto range_about = [&](std::size_t point) {
    double lowest = points.y[point];
    double highest = lowest;
    const std::size_t end = std::min(point_at(points, points.x[point] + 2 * width) + 1, points.size);
    for (std::size_t near = point_at(points, points.x[point] - 2 * width); near < end; ++near) {
      if (points.weight[near] == 0) continue;
      lowest = std::min(lowest, points.y[near]);
      highest = std::max(highest, points.y[near]);
    }
    return highest - lowest;
  };
  double least_factor = 1;
  for (std::size_t point = 0; point < points.size; ++point) {
    const double square = std::pow(range_about(point) * points.weight[point], 2);
    const double factor = 1 / std::sqrt(1 + share * share * square);
    points.weight[point] *= factor;
    points.spread[point] *= factor * std::sqrt(1 + noisy_share * noisy_share * square);
    least_factor = std::min(least_factor, factor);
  }
  for (auto& faint : points.faint) faint.cushion += std::pow(share * range_about(faint.point), 2) / faint.gain;
  return least_factor < 0.7;
}

void join_points(const fitting::Points& from, std::size_t factor, std::size_t end, fitting::Points& to) {
  if (factor == 1 && end >= from.size) {
    to = from;
    return;
  }
  const std::size_t count = std::min(end, from.size) / factor;
  const auto parts = static_cast<double>(factor);
  to.reset(count);
  to.errors = from.errors;
  const std::size_t length = to.x.size();
  const std::size_t lags = (from.correlation.size() / from.x.size() + factor - 1) / factor;
  to.correlation.resize(lags * length);
  std::vector<double> sigmas(count * factor);
  std::vector<double> variances(count);
  for (std::size_t point = 0; point < sigmas.size(); ++point) {
    sigmas[point] = from.weight[point] > 0 ? 1 / from.weight[point] : 0;
  }
  // A joined point is faint if all its parts are.
  struct Faintness {
    std::size_t parts = 0;
    double gain = 0;
    double offset = 0;
    double cushion = 0;
  };
  std::vector<Faintness> faint(from.faint.empty() ? 0 : count);
  for (const auto& [point, gain, offset, cushion] : from.faint) {
    if (point >= sigmas.size()) continue;
    Faintness& sums = faint[point / factor];
    sums = {sums.parts + 1, sums.gain + gain, sums.offset + offset, sums.cushion + cushion};
  }
  join_covariances(from, sigmas, factor, variances, to.correlation, length);
  for (std::size_t joined = 0; joined < count; ++joined) {
    double value = 0;
    double alone = 0;
    bool whole = true;
    for (std::size_t point = joined * factor; point < (joined + 1) * factor; ++point) {
      to.x[joined] += from.x[point];
      value += from.y[point];
      alone += sigmas[point] * sigmas[point];
      whole = whole && sigmas[point] > 0;
    }
    to.x[joined] /= parts;
    if (!whole) continue;
    if (faint.empty() || faint[joined].parts < factor) {
      to.set(joined, value / parts, variances[joined] / (parts * parts));
      continue;
    }
    const double share = variances[joined] / (alone * parts * parts);
    to.set_faint(joined, value / parts, share * faint[joined].gain, faint[joined].offset / parts,
                 share * faint[joined].cushion);
  }
  for (double& variance : variances) variance = variance > 0 ? 1 / std::sqrt(variance) : 0;
  for (std::size_t lag = 1; lag <= lags; ++lag) {
    for (std::size_t joined = 0; joined + lag < count; ++joined) {
      to.correlation[(lag - 1) * length + joined] *= variances[joined] * variances[joined + lag];
    }
  }
}

void join_sampling(const fitting::Points& points, const Sampling& from, std::size_t factor,
                   const fitting::Points& joined, Sampling& to) {
  to.places = joined.x;
  to.blurs.assign(joined.x.size(), 0);
  if (from.places.empty()) return;
  const double share = 1 / static_cast<double>(factor);
  for (std::size_t index = 0; index < joined.size; ++index) {
    double shift = 0;
    double square = 0;
    for (std::size_t point = index * factor; point < (index + 1) * factor; ++point) {
      const double real = from.places[point] - joined.x[index];
      const double even = points.x[point] - joined.x[index];
      shift += share * real;
      square += share * (from.blurs[point] + real * real - even * even);
    }
    to.places[index] += shift;
    to.blurs[index] = square - shift * shift;
  }
}

}  // namespace ringstream::crystal
