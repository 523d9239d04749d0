// The steps of a Pawley fit, by Gauss and Newton.

#include <algorithm>
#include <tuple>

#include "products/crystal/columns.hpp"
#include "products/crystal/pawley.hpp"

namespace ringstream::crystal {
namespace {

/// Some lines have longer tails than a Lorentzian.
constexpr double most_eta = 1.5;

}  // namespace

double PawleyFit::weigh_residuals() {
  residuals_.resize(model_.size());
  scale_differences(points_->y.data(), model_.data(), points_->weight.data(), residuals_.data(), model_.size());
  return column_dot(residuals_.data(), residuals_.data(), residuals_.size());
}

/// Returns what they add to the sum of squares.
double PawleyFit::state_expectations() {
  double sum = 0;
  const auto expect = [&, variance = unit()](std::size_t number, double pull, double room) {
    squares_[number].stiffness = variance / (room * room);
    squares_[number].pull = pull;
    sum += squares_[number].stiffness * pull * pull;
  };
  for (const Blend& blend : blends) {
    std::size_t number = blend.parameter;
    for (const Peak& peak : peaks_of(blend)) expect(number++, peak.expected.area - peak.now.area, peak.area_room);
    if (!blend.loose || shared_count_ == 0) continue;
    expect(number, -blend.offset, blend.offset_room);
    expect(number + 1, -blend.broadening, blend.broadening_room);
  }
  if (shared_count_ == 0) return sum;
  for (std::size_t index = 0; index < freedom_; ++index) {
    const bool held = holds_strain || (holds_splitting_ && index == 1);
    expect(shared_ + index, start_.strain[index] - state_.strain[index], held ? 1e-12 : 0.05);
  }
  for (std::size_t index = 0; index < 3; ++index) {
    expect(shared_ + freedom_ + index, start_.widening[index] - state_.widening[index], index == 0 ? 1 : 0.3);
  }
  for (std::size_t index = 0; freedom_ + 3 + index < shared_count_; ++index) {
    expect(shared_ + freedom_ + 3 + index, start_.eta[index] - state_.eta[index], 0.3);
  }
  return sum;
}

/// Returns the sum of squares there.
double PawleyFit::take_step(double share) {
  state_ = before_;
  peaks_ = peaks_before_;
  blends = blends_before_;
  for (std::size_t knot = 0; knot < knots_.size(); ++knot) state_.spline[knot] += share * step_[knots_[knot]];
  for (std::size_t index = 0; index < shared_count_; ++index) {
    double& number = index < freedom_       ? state_.strain[index]
                     : index < freedom_ + 3 ? state_.widening[index - freedom_]
                                            : state_.eta[index - freedom_ - 3];
    number += share * step_[shared_ + index];
  }
  for (double& eta : state_.eta) eta = std::clamp(eta, 0.0, most_eta);
  for (Blend& blend : blends) {
    const double* step = &step_[blend.parameter];
    for (Peak& peak : std::span(peaks_).subspan(blend.first, blend.size())) peak.now.area += share * *step++;
    if (!blend.loose || shared_count_ == 0) continue;
    const double width = peaks_[blend.first].now.width;
    blend.offset += share * std::clamp(step[0], -width / 2, width / 2);
    blend.broadening += share * std::clamp(step[1], -width / 3, width / 2);
  }
  place_peaks();
  evaluate();
  return weigh_residuals() + state_expectations();
}

/// Makes the step the best one that keeps them within their limits, and returns the gain that this gives up.
double PawleyFit::keep_etas_possible() {
  double loss = 0;
  for (std::size_t number = shared_ + freedom_ + 3; number < shared_ + shared_count_; ++number) {
    const double eta = state_.eta[number - shared_ - freedom_ - 3];
    const double excess = step_[number] - std::clamp(step_[number], -eta, most_eta - eta);
    if (excess == 0) continue;
    sums_.assign(step_.size(), 0);
    sums_[number] = 1;
    squares_.substitute(sums_);
    const double factor = excess / sums_[number];
    for (std::size_t other = 0; other < step_.size(); ++other) step_[other] -= factor * sums_[other];
    loss += factor * excess;
  }
  return loss;
}

/// Takes as much of the step as leaves the sum of squares below the limit. False if that is none of it.
bool PawleyFit::shorten_step(double limit) {
  for (const double share : {1.0 / 3, 1.0 / 9, 1.0 / 27, 1.0 / 81}) {
    if (take_step(share) <= limit) return true;
  }
  take_step(0);
  return false;
}

/// The square of how far the step moves the strain, in its sigmas.
double PawleyFit::strain_step() const {
  double square = 0;
  for (std::size_t number = shared_; number < shared_ + freedom_; ++number) {
    square += step_[number] * step_[number] * squares_.pivot(number) / unit();
  }
  return square;
}

bool PawleyFit::fit_areas() {
  if (blends.empty()) return false;
  lay_out(true);
  evaluate();
  std::ignore = weigh_residuals() + state_expectations();
  fill_columns();
  if (!squares_.factorise() || !std::isfinite(squares_.solve(residuals_, step_))) return false;
  before_ = state_;
  peaks_before_ = peaks_;
  blends_before_ = blends;
  return std::isfinite(take_step(1));
}

PawleyFit::Progress PawleyFit::refine(double tolerance) {
  using enum Progress;
  const int most_steps = holds_strain ? 6 : 12;
  lay_out(false);
  double last_gain = 0;
  for (int steps = 0; steps < most_steps; ++steps) {
    if (steps == 0 || (steps < 4 && last_gain > 30 * static_cast<double>(points_->present) * unit())) {
      renew_tails();
      evaluate();
    }
    if (steps < 4) points_->expect(model_);
    const double sum = weigh_residuals() + state_expectations();
    fill_columns();
    if (!squares_.factorise()) return broken;
    double gain = squares_.solve(residuals_, step_);
    gain -= keep_etas_possible();
    if (!std::isfinite(gain)) return broken;
    before_ = state_;
    peaks_before_ = peaks_;
    blends_before_ = blends;
    const double variance = sharing_ * std::max((sum - gain) / static_cast<double>(points_->present), noise * noise);
    // Other phases' peaks may go on creeping when the strain has long been still.
    const double shift = strain_step();
    // Gains fall by about the same factor from step to step.
    const double next_gain = steps == 0 ? gain : gain * std::clamp(gain / last_gain, 0.003, 1.0);
    const bool done = next_gain < tolerance * variance || (steps > 0 && shift < 0.05 && gain < 0.02 * sum);
    last_gain = gain;
    const double reached = take_step(1);
    // Where a step gains what was foreseen, the model is as good as linear.
    if (std::abs(reached - (sum - gain)) < tolerance * variance) return converged;
    const bool falls = reached <= sum + 0.1 * variance;
    if (!falls && !shorten_step(sum + 0.1 * variance)) return shift < 4 ? converged : unfinished;
    if (done && (falls || steps > 1)) return converged;
  }
  return strain_step() < 1 ? converged : unfinished;
}

}  // namespace ringstream::crystal
