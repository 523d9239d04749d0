#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "products/fitting/points.hpp"

namespace ringstream::fitting {

class Model {
 public:
  virtual ~Model() = default;

  /// Writes a column of `values`, and a column of `derivatives` for each parameter, each as long as `x`.
  virtual void evaluate(std::span<const double> parameters, std::span<const double> x, double* values,
                        double* derivatives) const = 0;
  /// Narrows where the next step may take the parameters, which is anywhere before. Equal limits hold one fixed.
  virtual void limit(std::span<const double> /*parameters*/, std::span<double> /*low*/,
                     std::span<double> /*high*/) const {}
};

/// Levenberg and Marquardt's method within limits, and the errors of its result. It keeps its memory from one fit to
/// the next, and nothing else.
class LeastSquares {
 public:
  struct Effort {
    int steps = 100;
    /// It has converged when a step is shorter than the root of this, in sigmas.
    double tolerance = 1e-5;
  };

  /// Improves the parameters, and the weights of faint points. False if it has not converged.
  bool minimise(const Model& model, Points& points, std::vector<double>& parameters, Effort effort);

  // All the rest is of the last `minimise`.
  [[nodiscard]] std::span<const double> values() const { return values_; }
  /// Of the weighted residuals.
  [[nodiscard]] double sum_of_squares() const { return products_.back(); }

  /// Allows for correlated points. False if the points do not determine the parameters.
  bool find_errors(const Points& points);
  /// The sum of squares over what is expected of it.
  [[nodiscard]] double chi2() const { return chi2_; }
  /// The degrees of freedom of that, as if the points were independent.
  [[nodiscard]] double freedom() const { return freedom_; }
  /// What the points' variances have been multiplied by: `chi2`, where that contradicts them or they have no scale.
  [[nodiscard]] double scale() const { return scale_; }
  /// A parameter that has ended at a limit counts as fixed, and has 0.
  [[nodiscard]] double covariance(std::size_t one, std::size_t other) const;
  [[nodiscard]] double sigma(std::size_t parameter) const;
  /// Sets the sigmas that the `last` few of these parameters would have if these alone were free. False if they have
  /// none.
  bool sigmas_among(std::span<const std::size_t> parameters, std::size_t last, std::vector<double>& sigmas);
  /// Right after that: how far the last of those parameters would then move, as it does from a limit.
  [[nodiscard]] double pull_on_last(std::span<const std::size_t> parameters);
  /// Those that have not ended at a limit.
  [[nodiscard]] std::span<const std::size_t> free_parameters() const { return free_; }

 private:
  void weigh(const Points& points);
  bool find_step(std::span<const double> parameters, double damping);
  [[nodiscard]] double gain_of_step() const;
  bool factorise(std::span<const std::size_t> among, double damping);
  void solve(std::span<double> column) const;
  void find_noise(const Points& points);
  void find_scale(const Points& points, double absorbed);
  /// Returns how much of the sum of squares these parameters take up.
  double find_covariance(std::span<const std::size_t> among, std::vector<double>& covariance);

  std::size_t count_ = 0;
  std::size_t length_ = 0;
  std::vector<double> values_, derivatives_, trial_, trial_values_, trial_derivatives_;
  /// The weighted derivatives, and last the weighted residuals; and the products of all these columns.
  std::vector<double> weighted_, products_;
  std::vector<double> low_, high_, step_, column_;
  std::vector<std::size_t> free_;
  /// The normal equations as L·D·Lᵀ, with 1 / D on the diagonal.
  std::vector<double> factors_;
  /// The covariance of the right-hand sides of the normal equations.
  std::vector<double> noise_;
  std::vector<double> spread_, spread_columns_, correlated_, inverse_, covariance_;
  double chi2_ = 0;
  double freedom_ = 0;
  double scale_ = 1;
};

}  // namespace ringstream::fitting
