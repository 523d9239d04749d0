// Which of the fits from several starts gives the cell, and what the others add to its errors.

#include <algorithm>
#include <utility>

#include "products/crystal/cell_errors.hpp"
#include "products/crystal/cell_fit.hpp"

namespace ringstream::crystal {
namespace {

double cost_of_shape(const Strain& strain, std::size_t freedom) {
  // The start's shape is mostly right to half a percent, but may be far worse.
  const double departure = (dot(strain, strain) - strain[0] * strain[0]) / (0.005 * 0.005);
  const auto shapes = static_cast<double>(freedom - 1);
  return (shapes + 3) * std::log(1 + departure / std::max(shapes, 1.0));
}

/// Whether two axes are clearly in another order than at the start. With their names exchanged, they fit as well.
bool swaps_axes(const Phase& phase, const FittedCell& cell) {
  CellNumbers start{};
  CellNumbers unused{};
  phase.describe({}, {}, start, unused);
  return std::ranges::any_of(std::array<std::size_t, 3>{0, 1, 2}, [&](std::size_t axis) {
    const std::size_t next = (axis + 1) % 3;
    const double apart = cell.values[axis] - cell.values[next];
    return apart * (start[axis] - start[next]) < 0 && std::abs(apart) > cell.sigmas[axis] + cell.sigmas[next];
  });
}

/// `scatter` is a weighted sum over the rivals. The covariance tells in part of the same doubt, which counts only once.
void add_rivals_scatter(const Covariance& scatter, double weights, std::size_t freedom, Covariance& covariance) {
  double known = 0;
  double found = 0;
  for (std::size_t index = 0; index < freedom; ++index) {
    known += 0.7 * covariance[index][index];
    found += scatter[index][index] / weights;
  }
  for (std::size_t row = 0; found > known && row < freedom; ++row) {
    for (std::size_t column = 0; column < freedom; ++column) {
      covariance[row][column] += (1 - known / found) * scatter[row][column] / weights;
    }
  }
}

}  // namespace

/// Whether no fitted line moves further than that from one strain to the other.
bool CellFitter::stay_within(const Indexer::Task& task, const Strain& one, const Strain& other, double distance) const {
  return std::ranges::all_of(task.lines, [&](const Line& line) {
    return line.start > points_.x[points_.size - 1] || std::abs(line.position(one) - line.position(other)) < distance;
  });
}

/// Whether they are the same cell with another splitting.
bool CellFitter::is_near(const Indexer::Task& task, const Trial& one, const Trial& other, double width) const {
  return nearly_symmetric_ && !shuffled_ && stay_within(task, one.strain, other.strain, width);
}

/// In the units of a deviance.
double CellFitter::cost_of(const Indexer::Task& task, const Trial& trial) const {
  const double least = std::ranges::min(trials_, {}, &Trial::deviance).deviance;
  const double unit =
      shared_variance(points_) * std::max(least / static_cast<double>(points_.present), std::pow(search_.noise(), 2));
  // Split lines with free areas can follow the noise, which must not pass for a sign of splitting.
  return trial.deviance / unit + trial.excuses + trial.latitude + cost_of_shape(trial.strain, task.phase.freedom());
}

std::size_t CellFitter::best_trial(const Indexer::Task& task, double width) const {
  if (trials_.size() == 1) return 0;
  const Trial& cheapest = *std::ranges::min_element(trials_, {}, [&](const Trial& one) { return cost_of(task, one); });
  // Where blends have just closed, nothing changes with the splitting at first, so that fit cannot tell its error.
  const auto best = std::ranges::min_element(trials_, {}, [&](const Trial& trial) {
    const bool stands_in = cheapest.cell.failure == Failure::undetermined && trial.cell.failure == Failure::none &&
                           is_near(task, trial, cheapest, width);
    return std::pair(!stands_in, cost_of(task, trial));
  });
  return static_cast<std::size_t>(best - trials_.begin());
}

/// Scans the best trial, and adds one if that shows a better splitting. Returns the best, of which the scan then is.
std::size_t CellFitter::scan_splittings(const Indexer::Task& task, double width) {
  const double resolved = resolving_strain(width);
  std::size_t best = best_trial(task, width);
  const auto try_from = [&](const Strain& strain) {
    Indexer::Way start = starts_.front();
    start.strain = strain;
    add_trial(task, start, width);
    best = best_trial(task, width);
  };
  // The scan keeps the best one's other peaks and loose lines, which may only suit its own sign.
  Strain mirror = trials_[best].strain;
  mirror[1] = 2 * *closing_ - mirror[1];
  const auto has_tried = [&](const Trial& trial) {
    return trial.deviance < HUGE_VAL && std::abs(trial.strain[1] - mirror[1]) < 0.05 * resolved;
  };
  if (std::ranges::none_of(trials_, has_tried)) try_from(mirror);
  for (int round = 0; trials_[best].cell.failure == Failure::none; ++round) {
    const std::size_t scanned = best;
    scan_.scan(fits_[best], *closing_, std::sqrt(trials_[best].covariance[1][1]), resolved);
    if (round == 2 || scan_.gain() < 4) break;
    try_from(scan_.best().strain);
    if (best == scanned) break;
  }
  return best;
}

/// Costs differ by chance too, and the more so the more there is to excuse or is left unexplained. Simulations set
/// these figures.
double CellFitter::chance_in_costs(const Trial& best) const {
  const auto present = static_cast<double>(points_.present);
  const double unexplained = std::max(1 - present * std::pow(search_.noise(), 2) / best.deviance, 0.0);
  return 0.3 * best.excuses + 0.15 * unexplained * present / shared_variance(points_);
}

FittedCell CellFitter::decide(const Indexer::Task& task, double width) {
  // In the units of a deviance: the other must be some twenty times less likely.
  constexpr double clear_lead = 6;
  if (std::ranges::min(trials_, {}, &Trial::deviance).deviance == HUGE_VAL) return trials_.front().cell;
  const std::size_t chosen = closing_ ? scan_splittings(task, width) : best_trial(task, width);
  const Trial& best = trials_[chosen];
  if (best.cell.failure != Failure::none) return best.cell;
  const double best_cost = cost_of(task, best);
  double least = best_cost;
  for (const Trial& trial : trials_) least = std::min(least, cost_of(task, trial));
  const double chance = chance_in_costs(best);
  Covariance scatter{};
  double weights = 0;
  for (const Trial& rival : trials_) {
    if (rival.deviance == HUGE_VAL) continue;
    Strain apart{};
    std::ranges::transform(rival.strain, best.strain, apart.begin(), std::minus());
    const double cost = cost_of(task, rival);
    const bool competes = closing_ && cost < best_cost + 2.5 * clear_lead + 0.7 * chance &&
                          stay_within(task, rival.strain, best.strain, 3 * width);
    if (competes || is_near(task, rival, best, width)) {
      const double weight = std::exp((least - cost) / (4 + chance));
      add_outer_product(weight, apart, scatter);
      weights += weight;
      continue;
    }
    // Among many blends, what the excuses cost is largely chance.
    const double pardon = shuffled_ ? clear_lead + chance + 0.8 * std::max(rival.excuses - best.excuses, 0.0) : 0;
    // One that needs far fewer excuses may only have missed a peak of another phase.
    const bool is_plainer =
        nearly_symmetric_ && !shuffled_ && rival.cell.failure == Failure::none && rival.excuses + 50 < best.excuses;
    if (!is_plainer && !(cost - pardon < best_cost + clear_lead)) continue;
    for (std::size_t index = 0; index < task.phase.freedom(); ++index) {
      if (apart[index] * apart[index] > 16 * best.covariance[index][index]) return {.failure = Failure::ambiguous};
    }
  }
  Covariance covariance = best.covariance;
  if (weights > 0) add_rivals_scatter(scatter, weights, task.phase.freedom(), covariance);
  if (closing_) scan_.cover(covariance);
  FittedCell cell = best.cell;
  task.phase.describe(best.strain, covariance, cell.values, cell.sigmas);
  return shuffled_ && swaps_axes(task.phase, cell) ? FittedCell{.failure = Failure::ambiguous} : cell;
}

}  // namespace ringstream::crystal
