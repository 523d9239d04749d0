#pragma once

#include <span>
#include <vector>

namespace ringstream::crystal {

/// Linear least squares in which most parameters touch only a stretch of the points. They come in blocks that share a
/// stretch, in the order in which the stretches end, so that the work grows only in proportion to their number.
class BandedSquares {
 public:
  /// Of points. Both ends are multiples of `fitting::strands`.
  struct Stretch {
    std::size_t first = 0;
    std::size_t end = 0;

    [[nodiscard]] std::size_t size() const { return end - first; }
  };

  struct Parameter {
    /// What is known beforehand: 1 / variance, and the step that would lead to the expected value.
    double stiffness = 0;
    double pull = 0;
    /// The squared length of its column, after `factorise`.
    double length = 0;
    std::size_t column = 0;
    /// The first parameter that shares a point with it, and the place of its row of the factors.
    std::size_t neighbour = 0;
    std::size_t row = 0;
  };

  void clear();
  /// Returns the number of the block's first parameter.
  std::size_t add(Stretch stretch, std::size_t parameters);
  [[nodiscard]] std::size_t size() const { return parameters_.size(); }
  Parameter& operator[](std::size_t number) { return parameters_[number]; }
  const Parameter& operator[](std::size_t number) const { return parameters_[number]; }
  /// For the caller to fill with the weighted derivatives, from the stretch's first point on. Those of a block follow
  /// each other.
  [[nodiscard]] double* column(std::size_t number) { return &columns_[parameters_[number].column]; }

  /// False if the parameters are not determined.
  bool factorise();
  /// What is known of a parameter if those before it are free: 1 / variance.
  [[nodiscard]] double pivot(std::size_t number) const { return 1 / inverse_pivots_[number]; }
  /// Finds the step that the weighted residuals ask for, and returns by how much it would lower the sum of squares.
  double solve(std::span<const double> residuals, std::vector<double>& step);
  /// Replaces the coefficients of a sum of parameters by their product with the inverse of the normal equations.
  void substitute(std::span<double> sum) const;
  /// How each weighted point moves a sum whose coefficients have been through `substitute`.
  void influence(std::span<const double> substituted, std::span<double> on_points) const;
  /// The variances of the parameters before `end`, if the rest were known.
  void find_variances(std::size_t end, std::vector<double>& variances);

 private:
  struct Block {
    Stretch stretch;
    std::size_t first = 0;
    std::size_t parameters = 0;
    /// The first block that shares a point with it.
    std::size_t neighbour = 0;
  };

  void multiply_columns();
  /// The place in `factors_`.
  [[nodiscard]] std::size_t entry(std::size_t number, std::size_t earlier) const {
    return parameters_[number].row + earlier - parameters_[number].neighbour;
  }

  std::vector<Block> blocks_;
  std::vector<Parameter> parameters_;
  /// These only grow, since to clear them would take longer than to fill them.
  std::vector<double> columns_, factors_;
  std::size_t columns_used_ = 0;
  std::size_t factors_used_ = 0;
  std::vector<double> inverse_pivots_, inverse_, scratch_;
  std::vector<double*> rows_;
  std::vector<std::size_t> later_;
};

}  // namespace ringstream::crystal
