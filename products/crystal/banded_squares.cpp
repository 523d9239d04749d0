#include "products/crystal/banded_squares.hpp"

#include <algorithm>
#include <array>

#include "products/crystal/columns.hpp"

namespace ringstream::crystal {
namespace {

/// For rows of the factors, which are short and have any length.
inline double factor_row_dot(const double* one, const double* other, std::size_t count) {
  std::array<double, 4> sums{};
  std::size_t at = 0;
  for (; at + 4 <= count; at += 4) {
    sums[0] += one[at] * other[at];
    sums[1] += one[at + 1] * other[at + 1];
    sums[2] += one[at + 2] * other[at + 2];
    sums[3] += one[at + 3] * other[at + 3];
  }
  double sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (; at < count; ++at) sum += one[at] * other[at];
  return sum;
}

}  // namespace

void BandedSquares::clear() {
  blocks_.clear();
  parameters_.clear();
  columns_used_ = factors_used_ = 0;
}

std::size_t BandedSquares::add(Stretch stretch, std::size_t parameters) {
  const std::size_t first = parameters_.size();
  std::size_t neighbour = blocks_.size();
  while (neighbour > 0 && blocks_[neighbour - 1].stretch.end > stretch.first) --neighbour;
  blocks_.push_back({.stretch = stretch, .first = first, .parameters = parameters, .neighbour = neighbour});
  const std::size_t earliest = blocks_[neighbour].first;
  for (std::size_t own = 0; own < parameters; ++own) {
    parameters_.push_back({.column = columns_used_, .neighbour = earliest, .row = factors_used_});
    columns_used_ += stretch.size();
    factors_used_ += first + own - earliest + 1;
  }
  columns_.resize(std::max(columns_.size(), columns_used_));
  factors_.resize(std::max(factors_.size(), factors_used_));
  rows_.resize(std::max(rows_.size(), parameters));
  return first;
}

void BandedSquares::multiply_columns() {
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    const Block& own = blocks_[index];
    const std::size_t size = own.stretch.size();
    const double* const columns = column(own.first);
    for (std::size_t earlier = own.neighbour; earlier < index; ++earlier) {
      const Block& other = blocks_[earlier];
      const std::size_t first = std::max(own.stretch.first, other.stretch.first);
      const Columns left{columns + (first - own.stretch.first), size, own.parameters};
      const Columns right{column(other.first) + (first - other.stretch.first), other.stretch.size(), other.parameters};
      if (other.parameters == 1) {
        // The other way round, several sums run at once.
        scratch_.resize(std::max(scratch_.size(), own.parameters));
        rows_[0] = scratch_.data();
        dot_blocks(right, left, other.stretch.end - first, rows_.data());
        for (std::size_t at = 0; at < own.parameters; ++at) factors_[entry(own.first + at, other.first)] = scratch_[at];
        continue;
      }
      for (std::size_t at = 0; at < own.parameters; ++at) rows_[at] = &factors_[entry(own.first + at, other.first)];
      dot_blocks(left, right, other.stretch.end - first, rows_.data());
    }
    for (std::size_t at = 0; at < own.parameters; ++at) {
      rows_[0] = &factors_[entry(own.first + at, own.first)];
      dot_blocks({columns + at * size}, {columns, size, at + 1}, size, rows_.data());
    }
  }
}

bool BandedSquares::factorise() {
  // L·D·Lᵀ, of which each row is kept from its first neighbour on.
  multiply_columns();
  inverse_pivots_.resize(parameters_.size());
  for (std::size_t number = 0; number < parameters_.size(); ++number) {
    Parameter& own = parameters_[number];
    double* const row = &factors_[own.row];
    for (std::size_t earlier = own.neighbour + 1; earlier < number; ++earlier) {
      const std::size_t from = std::max(own.neighbour, parameters_[earlier].neighbour);
      row[earlier - own.neighbour] -=
          factor_row_dot(row + (from - own.neighbour), &factors_[entry(earlier, from)], earlier - from);
    }
    own.length = row[number - own.neighbour];
    double pivot = own.length * (1 + 1e-11) + own.stiffness;
    for (std::size_t earlier = own.neighbour; earlier < number; ++earlier) {
      const double unscaled = row[earlier - own.neighbour];
      row[earlier - own.neighbour] = unscaled * inverse_pivots_[earlier];
      pivot -= unscaled * row[earlier - own.neighbour];
    }
    // One that touches no point stays as it is.
    if (!(pivot > 0) && own.length != 0) return false;
    inverse_pivots_[number] = pivot > 0 ? 1 / pivot : 0;
  }
  return true;
}

void BandedSquares::substitute(std::span<double> sum) const {
  for (std::size_t number = 0; number < sum.size(); ++number) {
    const Parameter& own = parameters_[number];
    sum[number] -= factor_row_dot(&sum[own.neighbour], &factors_[own.row], number - own.neighbour);
  }
  for (std::size_t number = 0; number < sum.size(); ++number) sum[number] *= inverse_pivots_[number];
  for (std::size_t number = sum.size(); number-- > 0;) {
    const Parameter& own = parameters_[number];
    const double known = sum[number];
    for (std::size_t earlier = own.neighbour; earlier < number; ++earlier) {
      sum[earlier] -= factors_[own.row + earlier - own.neighbour] * known;
    }
  }
}

double BandedSquares::solve(std::span<const double> residuals, std::vector<double>& step) {
  scratch_.resize(parameters_.size());
  for (const auto& [stretch, first, parameters, neighbour] : blocks_) {
    rows_[0] = &scratch_[first];
    dot_blocks({&residuals[stretch.first]}, {column(first), stretch.size(), parameters}, stretch.size(), rows_.data());
  }
  for (std::size_t number = 0; number < parameters_.size(); ++number) {
    scratch_[number] += parameters_[number].stiffness * parameters_[number].pull;
  }
  step = scratch_;
  substitute(step);
  return factor_row_dot(step.data(), scratch_.data(), step.size());
}

void BandedSquares::influence(std::span<const double> substituted, std::span<double> on_points) const {
  std::ranges::fill(on_points, 0);
  for (const auto& [stretch, first, parameters, neighbour] : blocks_) {
    for (std::size_t number = first; number < first + parameters; ++number) {
      add_scaled(substituted[number], &columns_[parameters_[number].column], &on_points[stretch.first], stretch.size());
    }
  }
}

void BandedSquares::find_variances(std::size_t end, std::vector<double>& variances) {
  // Takahashi's recurrence, which needs the inverse only where the factors have entries.
  inverse_.resize(std::max(inverse_.size(), factors_used_));
  variances.resize(end);
  later_.clear();
  for (std::size_t number = end; number-- > 0;) {
    std::erase_if(later_, [&](std::size_t later) { return parameters_[later].neighbour > number; });
    const std::size_t count = later_.size();
    scratch_.assign(2 * count, 0);
    double* const factors = scratch_.data();
    double* const sums = factors + count;
    for (std::size_t at = 0; at < count; ++at) factors[at] = factors_[entry(later_[at], number)];
    for (std::size_t at = 0; at < count; ++at) {
      const double* const row = &inverse_[entry(later_[at], number)];
      double sum = factors[at] * row[later_[at] - number];
      for (std::size_t nearer = at + 1; nearer < count; ++nearer) {
        const double shared = row[later_[nearer] - number];
        sum += factors[nearer] * shared;
        sums[nearer] += factors[at] * shared;
      }
      sums[at] += sum;
    }
    for (std::size_t at = 0; at < count; ++at) inverse_[entry(later_[at], number)] = -sums[at];
    variances[number] = inverse_pivots_[number] + factor_row_dot(factors, sums, count);
    inverse_[entry(number, number)] = variances[number];
    later_.push_back(number);
  }
}

}  // namespace ringstream::crystal
