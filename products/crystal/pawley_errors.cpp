// What a Pawley fit knows of its errors.

#include <algorithm>

#include "products/crystal/columns.hpp"
#include "products/crystal/pattern.hpp"
#include "products/crystal/pawley.hpp"

namespace ringstream::crystal {

double PawleyFit::area_sigma(const Blend& blend, std::size_t peak) const {
  return std::sqrt(unit() / squares_[blend.parameter + peak].length);
}

double PawleyFit::free_parameters() const {
  double sum = 0;
  for (std::size_t number = 0; number < squares_.size(); ++number) {
    // A pivot knows only of the parameters before it, and those after it leave as much again to the expectation.
    sum += std::pow(1 - squares_[number].stiffness / squares_.pivot(number), 2);
  }
  return sum;
}

void PawleyFit::find_departures(std::vector<Departure>& positions, std::vector<Departure>& widths) {
  positions.clear();
  widths.clear();
  squares_.find_variances(shared_, sums_);
  for (const Blend& blend : blends) {
    if (blend.foreign || !blend.loose) continue;
    const std::size_t number = blend.parameter + blend.size();
    const double* const column = squares_.column(number);
    const double sharing =
        correlated_dot(*points_, blend.stretch.first, blend.stretch.size(), column, column, column_) /
        std::max(squares_[number].length, 1e-300);
    const double width = peaks_[blend.first].now.width;
    // Takes its expectation out of a parameter again.
    const auto departure = [&](std::size_t parameter, double value) {
      const double whole = 1 / sums_[parameter];
      const double own = std::max(whole - squares_[parameter].stiffness, unit() / (100 * width * width));
      // Where the model expects no counts, it would also expect no noise.
      return Departure{.distance = std::clamp(value * whole / own, -3 * width, 3 * width),
                       .variance = noise * noise * std::max(sharing, 0.5) / own,
                       .width = width};
    };
    Departure& position = positions.emplace_back(departure(number, blend.offset));
    // The sampling has the mean and the variance of a bin's pixels. Their skew is not known, and is about the ripple
    // times the pitch. It moves a fitted peak by two thirds of itself over the square of the width.
    position.ripple = std::pow(1.1 * ripple_ * blend.least_width / (width * width), 2);
    position.distance += whole_offset(blend) - blend.offset;
    widths.emplace_back(departure(number + 1, blend.broadening)).slope = width_slope(peaks_[blend.first]);
    double area = 0;
    for (const Peak& peak : peaks_of(blend)) {
      const double own = peak.weight();
      const Strain slope = position_slope(peak);
      area += own;
      for (std::size_t index = 0; index < freedom_; ++index) position.slope[index] += own * slope[index];
    }
    for (double& slope : position.slope) slope /= area;
  }
}

double PawleyFit::deviance() const {
  double sum = column_dot(residuals_.data(), residuals_.data(), residuals_.size());
  for (const auto& [point, gain, offset, cushion] : points_->faint) {
    const double seen = std::max(points_->y[point] + offset, 0.0) + cushion;
    const double expected = std::max(model_[point] + offset, 0.0) + cushion;
    sum += 2 * (seen * std::log(seen / expected) - seen + expected) / gain - residuals_[point] * residuals_[point];
  }
  return sum;
}

double PawleyFit::whole_cost() { return (deviance() + state_expectations()) / unit(); }

double PawleyFit::latitude() const {
  double sum = 0;
  for (const Blend& blend : blends) {
    for (std::size_t number = blend.parameter; !blend.foreign && number < blend.parameter + blend.size(); ++number) {
      sum += std::log(squares_.pivot(number) / squares_[number].stiffness);
    }
  }
  // All of it would close real splittings, since the areas' expectations are wider than their scatter.
  return sum / 2;
}

PawleyFit::Estimate PawleyFit::estimate() {
  // Each strain, and last the sum of the areas, as a sum over the points and the expectations.
  const std::size_t count = step_.size();
  const std::size_t length = model_.size();
  sums_.assign((freedom_ + 1) * count, 0);
  influences_.resize((freedom_ + 1) * length);
  for (const Blend& blend : blends) {
    if (!blend.foreign) std::fill_n(&sums_[freedom_ * count + blend.parameter], blend.size(), 1);
  }
  // An eta at its limit does not vary.
  const std::size_t eta = shared_ + freedom_ + 3;
  std::vector<double> with_eta(state_.eta[0] < 1e-9 ? count : 0);
  if (!with_eta.empty()) {
    with_eta[eta] = 1;
    squares_.substitute(with_eta);
  }
  for (std::size_t index = 0; index <= freedom_; ++index) {
    const std::span sum(&sums_[index * count], count);
    if (index < freedom_) sum[shared_ + index] = 1;
    squares_.substitute(sum);
    const double factor = with_eta.empty() ? 0 : sum[eta] / with_eta[eta];
    for (std::size_t number = 0; number < with_eta.size(); ++number) sum[number] -= factor * with_eta[number];
    squares_.influence(sum, std::span(influences_).subspan(index * length, length));
  }
  const auto covariance = [&](std::size_t one, std::size_t other) {
    double sum = correlated_dot(*points_, 0, length, &influences_[one * length], &influences_[other * length], column_);
    for (std::size_t number = 0; number < count; ++number) {
      sum += sharing_ * squares_[number].stiffness * sums_[one * count + number] * sums_[other * count + number];
    }
    return noise * noise * sum;
  };
  Estimate estimate;
  for (std::size_t one = 0; one < freedom_; ++one) {
    for (std::size_t other = 0; other <= one; ++other) {
      estimate.covariance[one][other] = estimate.covariance[other][one] = covariance(one, other);
    }
  }
  // The kurtosis of a bin's pixels is not known either. It changes the fitted tails, and so the area, of all alike.
  double flattening = 0;
  for (const Blend& blend : blends) {
    if (blend.foreign) continue;
    for (const Peak& peak : peaks_of(blend)) {
      flattening += peak.now.area * std::pow(blend.least_width / (peak.now.width * peak.now.width), 2);
    }
  }
  estimate.area_variance = covariance(freedom_, freedom_) + std::pow(3.5 * ripple_ * flattening, 2);
  return estimate;
}

}  // namespace ringstream::crystal
