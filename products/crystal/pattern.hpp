#pragma once

// A pattern's points, whose positions rise.

#include "products/fitting/points.hpp"

namespace ringstream::crystal {

/// Where the values of some points were really taken. If columns of pixels run along the rings, a pattern in fine bins
/// is a staircase: a bin has the value of the pixels that it lies in, and not that of its own position.
struct Sampling {
  /// The mean of the centres of each one's pixels. These need not rise.
  std::vector<double> places;
  /// By how much the variance of those centres is greater than is usual there.
  std::vector<double> blurs;
};

/// The first point at or beyond the position.
std::size_t point_at(const fitting::Points& points, double position);
/// The distance between points there.
double pitch_at(const fitting::Points& points, double position);

/// By how much the correlation raises the variance of a long sum of points.
double shared_variance(const fitting::Points& points);
/// The covariance of two sums over `count` weighted points from `first` on. `scratch` is only memory.
double correlated_dot(const fitting::Points& points, std::size_t first, std::size_t count, const double* one,
                      const double* other, std::vector<double>& scratch);

/// Weighs each point as if it also erred by a share of the range of values within two widths of it. Only `noisy_share`
/// adds to its noise. False if that hardly changes any weight.
bool soften_peaks(fitting::Points& points, double width, double share, double noisy_share);

/// Makes `to` of the means of `factor` points at a time, up to the point `end`.
void join_points(const fitting::Points& from, std::size_t factor, std::size_t end, fitting::Points& to);
/// The sampling of the points that this has `joined`. Where `from` is empty, they are taken at their positions.
void join_sampling(const fitting::Points& points, const Sampling& from, std::size_t factor,
                   const fitting::Points& joined, Sampling& to);

}  // namespace ringstream::crystal
