#pragma once

// The loops over a pattern's points. As in fitting/kernels.hpp, counts are multiples of `fitting::strands`, and sums
// run in that many strands whatever the width of a vector.

#include <cstddef>
#include <span>

#include "products/fitting/kernels.hpp"

namespace ringstream::crystal {

/// Columns that begin `stride` numbers apart.
struct Columns {
  const double* first = nullptr;
  std::size_t stride = 0;
  std::size_t number = 1;
};

/// Sets `products[i][j]` to the dot product of `left` i and `right` j.
void dot_blocks(const Columns& left, const Columns& right, std::size_t count, double* const* products);
double column_dot(const double* one, const double* other, std::size_t count);
void add_scaled(double factor, const double* from, double* to, std::size_t count);
/// to = (from − less) · factors
void scale_lowered(const double* from, double less, const double* factors, double* to, std::size_t count);
/// to = (one − other) · factors
void scale_differences(const double* one, const double* other, const double* factors, double* to, std::size_t count);
/// Adds the Lorentzian part of the peak.
void add_lorentzian(const fitting::PseudoVoigt& peak, const double* x, double* to, std::size_t count);

/// A box of points, less half of each of its two neighbours, from running sums. `count` is how many boxes there are.
struct BoxFilter {
  const double* values = nullptr;
  const double* variances = nullptr;
  const double* absent = nullptr;
  std::size_t box = 1;
  /// Multiplies the variances.
  double factor = 1;
};
/// The response is 0 where more than a third of the points are absent.
void filter_boxes(const BoxFilter& filter, double* response, double* variance, std::size_t count);
/// The first place from `from` on whose response is positive, with a square above `limit` times its variance. `count`
/// if there is none. Both columns must be readable for a further `fitting::strands` numbers.
std::size_t find_response(const double* response, const double* variance, double limit, std::size_t from,
                          std::size_t count);

}  // namespace ringstream::crystal
