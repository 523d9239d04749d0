#include "products/crystal/splitting.hpp"

#include <algorithm>

#include "products/crystal/cell_errors.hpp"

namespace ringstream::crystal {
namespace {

double cost_of_splitting(PawleyFit& fit) { return fit.whole_cost() + fit.latitude(); }

}  // namespace

std::optional<double> closing_strain(std::span<const Line> lines, const Strain& strain, double reach,
                                     double least_pairs) {
  lines = lines.first(std::min<std::size_t>(lines.size(), 16));
  std::vector<double> meetings;
  for (std::size_t one = 1; one < lines.size(); ++one) {
    for (const Line& other : lines.first(one)) {
      const double square = lines[one].start * lines[one].start;
      const double other_square = other.start * other.start;
      const double meeting = (0.5 - strain[0]) * (square - other_square) /
                             (square * lines[one].response[1] - other_square * other.response[1]);
      if (std::abs(meeting - strain[1]) < reach) meetings.push_back(meeting);
    }
  }
  const auto pairs_at = [&](double meeting) {
    return static_cast<double>(
        std::ranges::count_if(meetings, [&](double other) { return std::abs(other - meeting) < 1e-7; }));
  };
  const auto most = std::ranges::max_element(meetings, {}, pairs_at);
  if (most == meetings.end() || pairs_at(*most) < least_pairs * static_cast<double>(lines.size())) return {};
  return *most;
}

void SplittingScan::scan(const PawleyFit& fit, double closing, double sigma, double resolved) {
  constexpr double hopeless = 20;
  const double own = fit.strain()[1];
  const double mirror = 2 * closing - own;
  fit_ = fit;
  // The fit's own cost is not quite comparable, since each refinement renews the lines' tails.
  samples_.clear();
  try_splitting(own, true);
  if (samples_.empty()) {
    fit_ = fit;
    samples_.push_back({.cost = cost_of_splitting(fit_)});
  }
  samples_.front().strain = fit.strain();
  bool passed_mirror = false;
  // Further from closing, the likelihood is a parabola.
  for (const double sign : {-1, 1}) {
    if (std::abs(own - closing) > std::max(10 * sigma, 0.2 * resolved)) break;
    fit_ = fit;
    double splitting = own;
    double step = std::clamp(sigma, resolved / 20, resolved / 8);
    while (step < resolved) {
      splitting += sign * step;
      step *= 1.4;
      const double cost = try_splitting(splitting, true);
      if (!(cost < best().cost + hopeless)) break;
      passed_mirror = passed_mirror || (splitting - mirror) * (own - mirror) <= 0;
    }
  }
  if (passed_mirror) return;
  fit_ = fit;
  try_splitting(mirror, false);
}

double SplittingScan::try_splitting(double splitting, bool held) {
  fit_.move_splitting(splitting, held);
  if (!fit_.fit_areas() || fit_.refine(1) == PawleyFit::Progress::broken) return HUGE_VAL;
  const double cost = cost_of_splitting(fit_);
  if (std::isfinite(cost)) samples_.push_back({.strain = fit_.strain(), .cost = cost});
  return cost;
}

const SplittingScan::Sample& SplittingScan::best() const {
  return *std::ranges::min_element(samples_, {}, &Sample::cost);
}

void SplittingScan::cover(Covariance& covariance) const {
  const Strain& own = samples_.front().strain;
  const double least = best().cost;
  // That of a parabola through the sample. Beyond two sigmas, it fades as the sample becomes unlikely.
  const auto variance_for = [&](const Sample& sample) {
    const double excess = std::max(sample.cost - least, 1.0);
    return std::pow(sample.strain[1] - own[1], 2) * (excess < 4 ? 1 / excess : std::exp(1 - excess / 4) / 4);
  };
  const Sample& furthest = *std::ranges::max_element(samples_, {}, variance_for);
  const double lacking = variance_for(furthest) - covariance[1][1];
  if (!(lacking > 0)) return;
  const Strain direction{(furthest.strain[0] - own[0]) / (furthest.strain[1] - own[1]), 1};
  add_outer_product(lacking, direction, covariance);
}

}  // namespace ringstream::crystal
