#include "products/fitting/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "products/fitting/kernels.hpp"

namespace ringstream::fitting {
namespace {

double weighted_squares(const Points& points, std::span<const double> model) {
  double sum = 0;
  for (std::size_t point = 0; point < points.size; ++point) {
    const double residual = (points.y[point] - model[point]) * points.weight[point];
    sum += residual * residual;
  }
  return sum;
}

/// Takes the variance to be a straight line in the model's value, through the squared residuals.
void spread_from_residuals(const Points& points, std::span<const double> model, std::span<double> spread) {
  const auto count = static_cast<double>(points.present);
  double mean = 0;
  for (std::size_t point = 0; point < points.size; ++point) mean += spread[point] * model[point] / count;
  double squares = 0;
  double together = 0;
  double apart = 0;
  for (std::size_t point = 0; point < points.size; ++point) {
    const double residual = (points.y[point] - model[point]) * points.weight[point];
    squares += residual * residual / count;
    together += residual * residual * (model[point] - mean);
    apart += spread[point] * (model[point] - mean) * (model[point] - mean);
  }
  if (together <= 0 || apart <= 0) return;
  for (std::size_t point = 0; point < points.size; ++point) {
    spread[point] *= std::sqrt(std::max(1 + together / apart / squares * (model[point] - mean), 0.1));
  }
}

}  // namespace

bool LeastSquares::minimise(const Model& model, Points& points, std::vector<double>& parameters, Effort effort) {
  // Weights that went on changing could keep it from ever settling.
  constexpr int most_reweighings = 20;
  constexpr double least_damping = 1e-9;
  count_ = parameters.size();
  length_ = points.x.size();
  for (auto* column : {&values_, &trial_values_}) column->resize(length_);
  for (auto* columns : {&derivatives_, &trial_derivatives_}) columns->resize(count_ * length_);
  trial_.resize(count_);
  model.evaluate(parameters, points.x, values_.data(), derivatives_.data());
  points.expect(values_);
  weigh(points);

  const double freedom = std::max(static_cast<double>(points.present) - static_cast<double>(count_), 1.0);
  double damping = least_damping;
  for (int steps = 0; steps < effort.steps; ++steps) {
    low_.assign(count_, -HUGE_VAL);
    high_.assign(count_, HUGE_VAL);
    model.limit(parameters, low_, high_);
    if (!find_step(parameters, damping)) {
      if (damping > 1) return false;
      damping = std::max(100 * damping, 1e-4);
      continue;
    }
    for (std::size_t index = 0; index < count_; ++index) {
      trial_[index] = std::clamp(parameters[index] + step_[index], low_[index], high_[index]);
    }
    const double squares = sum_of_squares();
    const double variance = points.errors < Errors::relative ? std::min(squares / freedom, 1.0) : squares / freedom;
    const double gain = gain_of_step();
    if (std::abs(gain) <= effort.tolerance * variance + 1e-12 * squares) {
      // A step that is short only for its damping says little.
      if (damping < 1e-2 || std::abs(gain) * (1 + 1000 * damping) <= effort.tolerance * variance + 1e-12 * squares) {
        parameters = trial_;
        return true;
      }
    }
    model.evaluate(trial_, points.x, trial_values_.data(), trial_derivatives_.data());
    const double gained = squares - weighted_squares(points, trial_values_);
    if (!(gained > 0)) {
      // Not even a tiny step downhill helps, so it is at the bottom as far as rounding lets it be.
      if (damping > 1e6) return true;
      damping = std::max(10 * damping, 1e-2);
      continue;
    }
    damping = gained < 0.3 * gain ? std::max(4 * damping, 1e-2) : std::max(damping / 8, least_damping);
    parameters = trial_;
    values_.swap(trial_values_);
    derivatives_.swap(trial_derivatives_);
    if (steps < most_reweighings) points.expect(values_);
    weigh(points);
  }
  return false;
}

void LeastSquares::weigh(const Points& points) {
  weighted_.resize((count_ + 1) * length_);
  products_.resize((count_ + 1) * (count_ + 1));
  scale_columns(points.weight, count_, derivatives_.data(), weighted_.data());
  double* const residuals = &weighted_[count_ * length_];
  for (std::size_t point = 0; point < length_; ++point) {
    residuals[point] = (points.y[point] - values_[point]) * points.weight[point];
  }
  dot_columns(length_, count_ + 1, weighted_.data(), weighted_.data(), products_.data());
}

bool LeastSquares::find_step(std::span<const double> parameters, double damping) {
  const std::size_t stride = count_ + 1;
  const double* const downhill = &products_[count_ * stride];
  step_.assign(count_, 0);
  free_.clear();
  for (std::size_t index = 0; index < count_; ++index) {
    const bool blocked = downhill[index] > 0 ? parameters[index] >= high_[index] : parameters[index] <= low_[index];
    if (!blocked) free_.push_back(index);
  }
  // The one that meets a limit first goes that far, and the others are found again.
  while (factorise(free_, damping)) {
    column_.resize(free_.size());
    for (std::size_t row = 0; row < free_.size(); ++row) {
      const double* const products = &products_[free_[row] * stride];
      column_[row] = downhill[free_[row]] - std::inner_product(step_.begin(), step_.end(), products, 0.0);
    }
    solve(column_);
    std::size_t stopped = free_.size();
    double least_share = 1;
    for (std::size_t row = 0; row < free_.size(); ++row) {
      const double room = (column_[row] > 0 ? high_ : low_)[free_[row]] - parameters[free_[row]];
      if (!(std::abs(room) < least_share * std::abs(column_[row]))) continue;
      least_share = std::abs(room / column_[row]);
      stopped = row;
    }
    if (stopped == free_.size()) {
      for (std::size_t row = 0; row < free_.size(); ++row) step_[free_[row]] = column_[row];
      return true;
    }
    // A little beyond, so that it ends exactly on the limit.
    step_[free_[stopped]] = least_share * column_[stopped] * (1 + 1e-12);
    free_.erase(free_.begin() + static_cast<std::ptrdiff_t>(stopped));
  }
  return false;
}

double LeastSquares::gain_of_step() const {
  double gain = 0;
  for (std::size_t row = 0; row < count_; ++row) {
    const double* const products = &products_[row * (count_ + 1)];
    gain += step_[row] * (2 * products[count_] - std::inner_product(step_.begin(), step_.end(), products, 0.0));
  }
  return gain;
}

bool LeastSquares::factorise(std::span<const std::size_t> among, double damping) {
  const std::size_t size = among.size();
  factors_.resize(size * size);
  for (std::size_t row = 0; row < size; ++row) {
    const double* const products = &products_[among[row] * (count_ + 1)];
    double* const own = &factors_[row * size];
    for (std::size_t column = 0; column < row; ++column) {
      own[column] = products[among[column]] - std::inner_product(own, own + column, &factors_[column * size], 0.0);
    }
    double pivot = products[among[row]] * (1 + damping);
    for (std::size_t column = 0; column < row; ++column) {
      const double factor = own[column] * factors_[column * size + column];
      pivot -= factor * own[column];
      own[column] = factor;
    }
    if (!(pivot > 1e-13 * products[among[row]])) return false;
    own[row] = 1 / pivot;
  }
  return true;
}

void LeastSquares::solve(std::span<double> column) const {
  const std::size_t size = column.size();
  for (std::size_t row = 1; row < size; ++row) {
    column[row] -= std::inner_product(column.data(), &column[row], &factors_[row * size], 0.0);
  }
  for (std::size_t row = 0; row < size; ++row) column[row] *= factors_[row * size + row];
  for (std::size_t row = size; row-- > 1;) {
    for (std::size_t above = 0; above < row; ++above) column[above] -= factors_[row * size + above] * column[row];
  }
}

bool LeastSquares::find_errors(const Points& points) {
  if (!factorise(free_, 0)) return false;
  find_noise(points);
  find_scale(points, find_covariance(free_, covariance_));
  return freedom_ > 0 && std::isfinite(scale_);
}

void LeastSquares::find_noise(const Points& points) {
  spread_ = points.spread;
  if (points.errors == Errors::unknown) spread_from_residuals(points, values_, spread_);
  spread_columns_.resize(count_ * length_);
  scale_columns(spread_, count_, weighted_.data(), spread_columns_.data());
  correlated_ = spread_columns_;
  for (std::size_t lag = 1; lag * length_ <= points.correlation.size() && lag < length_; ++lag) {
    const std::span coefficients(&points.correlation[(lag - 1) * length_], length_ - lag);
    for (std::size_t first = 0; first < correlated_.size(); first += length_) {
      add_products(coefficients, &spread_columns_[first + lag], &correlated_[first]);
      add_products(coefficients, &spread_columns_[first], &correlated_[first + lag]);
    }
  }
  noise_.resize(count_ * count_);
  dot_columns(length_, count_, spread_columns_.data(), correlated_.data(), noise_.data());
}

double LeastSquares::find_covariance(std::span<const std::size_t> among, std::vector<double>& covariance) {
  // H⁻¹ · noise · H⁻¹, where H has been factorised. That holds for any weights.
  const std::size_t size = among.size();
  const std::size_t length = padded_length(size);
  inverse_.assign(2 * size * length, 0);
  double* const half = inverse_.data() + size * length;
  double absorbed = 0;
  for (std::size_t row = 0; row < size; ++row) {
    const std::span inverse(&inverse_[row * length], size);
    inverse[row] = 1;
    solve(inverse);
    for (std::size_t inner = 0; inner < size; ++inner) {
      const double* const noise = &noise_[among[inner] * count_];
      for (std::size_t column = 0; column < size; ++column) {
        half[row * length + column] += inverse[inner] * noise[among[column]];
      }
    }
    absorbed += half[row * length + row];
  }
  covariance.resize(size * size);
  dot_columns(length, size, half, inverse_.data(), covariance.data());
  return absorbed;
}

void LeastSquares::find_scale(const Points& points, double absorbed) {
  double total = 0;
  double fourth = 0;
  for (const double spread : spread_) {
    total += spread * spread;
    fourth += spread * spread * spread * spread;
  }
  for (std::size_t lag = 1; lag * length_ <= points.correlation.size(); ++lag) {
    for (std::size_t point = 0; point + lag < length_; ++point) {
      const double shared = points.correlation[(lag - 1) * length_ + point] * spread_[point] * spread_[point + lag];
      fourth += 2 * shared * shared;
    }
  }
  // Few counts scatter with longer tails than a normal distribution has.
  for (const Points::Faint& faint : points.faint) {
    const double count = faint.gain * points.weight[faint.point] * spread_[faint.point];
    if (points.errors < Errors::relative) fourth += count * count / 2;
  }
  const double expected = total - absorbed;
  chi2_ = sum_of_squares() / expected;
  freedom_ = expected > 1e-6 * total ? expected * total / fourth : 0;
  if (points.errors >= Errors::relative) {
    // With Student's widening for a scale that is itself uncertain.
    scale_ = chi2_ * (1 + 1 / freedom_);
    return;
  }
  // The cube root of chi2 is nearly normal (Wilson and Hilferty). Chance takes it past each limit once in 50 times.
  const double variance = 2 / (9 * freedom_);
  const double high = 1 - variance + 2.05 * std::sqrt(variance);
  const double low = 1 - variance - 2.05 * std::sqrt(variance);
  const bool contradicts = chi2_ > high * high * high || (points.errors == Errors::roughly && chi2_ < low * low * low);
  scale_ = contradicts ? chi2_ : 1;
}

double LeastSquares::covariance(std::size_t one, std::size_t other) const {
  const auto row = static_cast<std::size_t>(std::ranges::find(free_, one) - free_.begin());
  const auto column = static_cast<std::size_t>(std::ranges::find(free_, other) - free_.begin());
  return std::max(row, column) < free_.size() ? scale_ * covariance_[row * free_.size() + column] : 0;
}

double LeastSquares::sigma(std::size_t parameter) const { return std::sqrt(covariance(parameter, parameter)); }

bool LeastSquares::sigmas_among(std::span<const std::size_t> parameters, std::size_t last,
                                std::vector<double>& sigmas) {
  if (!factorise(parameters, 0)) return false;
  const std::size_t size = parameters.size();
  sigmas.clear();
  for (std::size_t own = size - last; own < size; ++own) {
    column_.assign(size, 0);
    column_[own] = 1;
    solve(column_);
    double variance = 0;
    for (std::size_t row = 0; row < size; ++row) {
      const double* const noise = &noise_[parameters[row] * count_];
      double sum = 0;
      for (std::size_t column = 0; column < size; ++column) sum += noise[parameters[column]] * column_[column];
      variance += column_[row] * sum;
    }
    sigmas.push_back(std::sqrt(scale_ * variance));
  }
  return true;
}

double LeastSquares::pull_on_last(std::span<const std::size_t> parameters) {
  column_.clear();
  for (const std::size_t parameter : parameters) column_.push_back(products_[count_ * (count_ + 1) + parameter]);
  solve(column_);
  return column_.back();
}

}  // namespace ringstream::fitting
