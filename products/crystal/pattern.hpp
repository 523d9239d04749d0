#pragma once

// A pattern's points, whose positions rise.

#include "products/fitting/points.hpp"

namespace ringstream::crystal {

/// The first point at or beyond the position.
std::size_t point_at(const fitting::Points& points, double position);
/// The distance between points there.
double pitch_at(const fitting::Points& points, double position);

/// By how much the correlation raises the variance of a long sum of points.
double shared_variance(const fitting::Points& points);
/// The covariance of two sums over `count` weighted points from `first` on. `scratch` is only memory.
double correlated_dot(const fitting::Points& points, std::size_t first, std::size_t count, const double* one,
                      const double* other, std::vector<double>& scratch);

/// Makes `to` of the means of `factor` points at a time, up to the point `end`.
void join_points(const fitting::Points& from, std::size_t factor, std::size_t end, fitting::Points& to);

}  // namespace ringstream::crystal
