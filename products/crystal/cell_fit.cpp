#include "products/crystal/cell_fit.hpp"

#include <algorithm>

#include "products/crystal/cell_errors.hpp"

namespace ringstream::crystal {
namespace {

constexpr std::size_t most_fitted_lines = 100;
/// For `PawleyFit::refine`.
constexpr double rough_tolerance = 20;
constexpr double fine_tolerance = 1.5;

}  // namespace

std::string_view reason_for(Failure failure) {
  constexpr std::string_view reasons[] = {"",
                                          "too few of its lines lie where there are data",
                                          "its lines are not there, within max_strain of where they should be",
                                          "its lines fit the peaks in more than one way",
                                          "the fit does not converge",
                                          "the lines that are seen do not determine its cell",
                                          "its lines do not agree on one cell"};
  return reasons[static_cast<std::size_t>(failure)];
}

std::span<const Line> lines_within(const Phase& phase, double low, double high, double max_strain) {
  const auto first = std::ranges::lower_bound(phase.lines(), low * (1 - max_strain), {}, &Line::start);
  const auto end = std::ranges::upper_bound(phase.lines(), high * (1 + max_strain), {}, &Line::start);
  return {first, std::min(static_cast<std::size_t>(std::max(end, first) - first), 2 * most_fitted_lines)};
}

FittedCell CellFitter::fit(const Phase& phase, double max_strain, const fitting::Points& points,
                           const Sampling& sampling) {
  if (points.present < 20) return {.failure = Failure::no_data};
  const std::span<const Line> lines = lines_within(phase, points.x.front(), points.x[points.size - 1], max_strain);
  if (lines.size() <= phase.freedom()) return {.failure = Failure::no_data};
  search_.search(points);
  const Indexer::Task task{
      .phase = phase, .lines = lines, .max_strain = max_strain, .points = points, .search = search_};
  const Failure failure = indexer_.index(task);
  if (failure != Failure::none) return {.failure = failure};

  const double width = choose_points(task, sampling);
  if (points_.present < 12) return {.failure = Failure::no_data};
  list_starts(task, width);
  trials_.clear();
  for (const Indexer::Way& start : starts_) {
    Trial& trial = trials_.emplace_back(try_start(task, start, width));
    // A detached blend keeps the splitting that it began with, and that misfit can make a wrong start the best.
    const auto is_frozen = [](const PawleyFit::Blend& blend) { return blend.detached && !blend.foreign; };
    if (nearly_symmetric_ && !shuffled_ && trial.cell.failure == Failure::none &&
        std::ranges::any_of(pawley_.blends, is_frozen) && !stay_within(task, start.strain, trial.strain, 0.1 * width)) {
      Indexer::Way again = start;
      again.strain = trial.strain;
      const Trial second = try_start(task, again, width);
      if (second.cell.failure == Failure::none) trial = second;
    }
    // So many lines do not agree so well by chance.
    if (trial.cell.failure == Failure::none && trial.agreement > 15 && !nearly_symmetric_) break;
  }
  return decide(task, width);
}

/// Whether no fitted line moves further than that from one strain to the other.
bool CellFitter::stay_within(const Indexer::Task& task, const Strain& one, const Strain& other, double distance) const {
  return std::ranges::all_of(task.lines, [&](const Line& line) {
    return line.start > points_.x[points_.size - 1] || std::abs(line.position(one) - line.position(other)) < distance;
  });
}

FittedCell CellFitter::decide(const Indexer::Task& task, double width) {
  // In the units of a deviance: the other must be some twenty times less likely.
  constexpr double clear_lead = 6;
  const double least = std::ranges::min(trials_, {}, &Trial::deviance).deviance;
  if (trials_.size() == 1 || least == HUGE_VAL) return trials_.front().cell;
  const double unit =
      shared_variance(points_) * std::max(least / static_cast<double>(points_.present), std::pow(search_.noise(), 2));
  const auto shapes = static_cast<double>(task.phase.freedom() - 1);
  const auto cost_of = [&](const Trial& trial) {
    // The start's shape is mostly right to half a percent, but may be far worse.
    const double departure = (dot(trial.strain, trial.strain) - trial.strain[0] * trial.strain[0]) / (0.005 * 0.005);
    // Split lines with free areas can follow the noise, which must not pass for a sign of splitting. All of the
    // latitude would close real splittings, since the areas' expectations are wider than their scatter.
    return trial.deviance / unit + trial.excuses + 0.5 * trial.latitude +
           (shapes + 3) * std::log(1 + departure / std::max(shapes, 1.0));
  };
  const bool weighs_rivals = nearly_symmetric_ && !shuffled_;
  const Trial& cheapest = *std::ranges::min_element(trials_, {}, cost_of);
  const auto is_near = [&](const Trial& one, const Trial& other) {
    return weighs_rivals && stay_within(task, one.strain, other.strain, width);
  };
  // Where blends have just closed, nothing changes with the splitting at first, so that fit cannot tell its error.
  const Trial& best = *std::ranges::min_element(trials_, {}, [&](const Trial& trial) {
    const bool stands_in = cheapest.cell.failure == Failure::undetermined && trial.cell.failure == Failure::none &&
                           is_near(trial, cheapest);
    return std::pair(!stands_in, cost_of(trial));
  });
  if (best.cell.failure != Failure::none) return best.cell;
  Covariance scatter{};
  double weights = 0;
  for (const Trial& rival : trials_) {
    if (rival.deviance == HUGE_VAL) continue;
    Strain apart{};
    std::ranges::transform(rival.strain, best.strain, apart.begin(), std::minus());
    if (is_near(rival, best)) {
      // It is the same cell with another splitting. Costs differ by chance too, and the more so the more there is to
      // excuse. Simulations set these figures.
      const double weight = std::exp((cost_of(cheapest) - cost_of(rival)) / (4 + 0.3 * best.excuses));
      add_outer_product(weight, apart, scatter);
      weights += weight;
      continue;
    }
    // Among many blends, what the excuses cost is largely chance.
    const double pardon = shuffled_ ? clear_lead + 0.8 * std::max(rival.excuses - best.excuses, 0.0) : 0;
    // One that needs far fewer excuses may only have missed a peak of another phase.
    const bool is_plainer = weighs_rivals && rival.cell.failure == Failure::none && rival.excuses + 50 < best.excuses;
    if (!is_plainer && !(cost_of(rival) - pardon < cost_of(best) + clear_lead)) continue;
    for (std::size_t index = 0; index < task.phase.freedom(); ++index) {
      if (apart[index] * apart[index] > 16 * best.covariance[index][index]) return {.failure = Failure::ambiguous};
    }
  }
  // The best one's own errors tell in part of the same doubt, which must not count twice.
  double known = 0;
  double found = 0;
  for (std::size_t index = 0; weights > 0 && index < task.phase.freedom(); ++index) {
    known += 0.7 * best.covariance[index][index];
    found += scatter[index][index] / weights;
  }
  if (!(found > known)) return best.cell;
  Covariance covariance = best.covariance;
  for (std::size_t row = 0; row < covariance.size(); ++row) {
    for (std::size_t column = 0; column < covariance.size(); ++column) {
      covariance[row][column] += (1 - known / found) * scatter[row][column] / weights;
    }
  }
  FittedCell cell = best.cell;
  task.phase.describe(best.strain, covariance, cell.values, cell.sigmas);
  return cell;
}

/// Returns the width of the phase's lines.
double CellFitter::choose_points(const Indexer::Task& task, const Sampling& sampling) {
  const Indexer::Way& way = indexer_.ways().front();
  const std::span<const SeenPeak> peaks = search_.peaks();
  numbers_.clear();
  double last_own = 0;
  double fewest_points = HUGE_VAL;
  for (std::size_t index = 0; index < peaks.size(); ++index) {
    const SeenPeak& peak = peaks[index];
    const double pitch = pitch_at(task.points, peak.position);
    if (peak.significance > 10) fewest_points = std::min(fewest_points, peak.width / pitch);
    if (!way.takes(index)) continue;
    numbers_.push_back(std::sqrt(std::max(peak.width * peak.width - 0.5 * pitch * pitch, 0.5 * pitch * pitch)));
    last_own = peak.position;
  }
  // The wider ones may be blends.
  std::ranges::sort(numbers_);
  const double width = numbers_[numbers_.size() / 3];

  // Where lines are as dense as they are wide, they tell nothing more.
  constexpr std::size_t crowd = 12;
  const std::span<const Line> lines = task.lines;
  std::size_t end = task.points.size;
  for (std::size_t line = crowd; line < lines.size(); ++line) {
    const bool crowded = lines[line].start - lines[line - crowd].start < 0.6 * crowd * width;
    const bool enough = line >= 10 * task.phase.freedom() && crowded;
    if (line < most_fitted_lines && !enough) continue;
    const double last = std::min(last_own, lines.back().start) + 2 * width;
    end = std::max<std::size_t>(point_at(task.points, std::max(lines[line].position(way.strain), last)), 20);
    break;
  }
  // Three or four points across a peak tell as much as more would.
  const double widest_pitch = std::max(pitch_at(task.points, last_own), pitch_at(task.points, lines.front().start));
  const double factor = std::min({fewest_points / 3.5, width / (3.5 * widest_pitch), static_cast<double>(end) / 40});
  const std::size_t joined = std::max<std::size_t>(static_cast<std::size_t>(factor), 1);
  join_points(task.points, joined, end, points_);
  join_sampling(task.points, sampling, joined, points_, sampling_);
  return width;
}

bool CellFitter::start_at(const Indexer::Task& task, const Indexer::Way& way, double width) {
  pawley_.start(points_, sampling_, task.phase.freedom(), way.strain, width, search_.noise());
  add_lines(task, way.strain, width);
  if (pawley_.blends.empty()) return false;
  const std::size_t own = pawley_.peaks().size();
  const std::span<const SeenPeak> peaks = search_.peaks();
  for (std::size_t index = 0; index < peaks.size() && peaks[index].position < points_.x[points_.size - 1]; ++index) {
    const SeenPeak& peak = peaks[index];
    const auto explains = [&](const PawleyFit::Peak& line) {
      return std::abs(line.now.centre - peak.position) <
             (way.takes(index) ? 0.8 : 0.5) * std::min(peak.width, 2 * width);
    };
    if (std::ranges::any_of(pawley_.peaks().first(own), explains)) continue;
    // Anything far wider is background.
    if (peak.width < 8 * width) pawley_.add_foreign(peak.area, peak.position, peak.width);
  }
  return pawley_.fit_areas();
}

void CellFitter::add_lines(const Indexer::Task& task, const Strain& strain, double own_width) {
  lines_.clear();
  for (const Line& line : task.lines) lines_.emplace_back(line.position(strain), &line);
  std::ranges::sort(lines_);
  for (const auto& [centre, line] : lines_) {
    const double width = std::max(own_width, pitch_at(points_, centre));
    if (centre + width < points_.x.front() || centre - width > points_.x[points_.size - 1]) continue;
    // It can have all that rises above the lowest point nearby, and is expected to have its share of that.
    double lowest = HUGE_VAL;
    double highest = -HUGE_VAL;
    double weight = 0;
    const std::size_t end = std::min(point_at(points_, centre + 3 * width) + 1, points_.size);
    for (std::size_t point = point_at(points_, centre - 3 * width); point < end; ++point) {
      if (points_.weight[point] == 0) continue;
      lowest = std::min(lowest, points_.y[point]);
      if (std::abs(points_.x[point] - centre) <= width) highest = std::max(highest, points_.y[point]);
      weight = std::max(weight, points_.weight[point]);
    }
    if (highest < lowest) continue;
    double rivals = 0;
    for (auto other = std::ranges::lower_bound(lines_, centre - 1.5 * width, {}, &PlacedLine::first);
         other != lines_.end() && other->first < centre + 1.5 * width; ++other) {
      rivals += other->second->strength * (1 - std::abs(other->first - centre) / (1.5 * width));
    }
    const double area = (highest - lowest) * width;
    const double share = line->strength / rivals;
    const double room = share > 0.9 ? 3 : task.phase.knows_atoms() ? 0.4 : 0.5;
    pawley_.add_line(*line, share * area, room * area + 5 * search_.noise() * width / weight);
  }
}

void CellFitter::list_starts(const Indexer::Task& task, double width) {
  starts_.assign(indexer_.ways().begin(), indexer_.ways().end());
  const Indexer::Way best = starts_.front();
  const std::span<const Line> first = task.lines.first(std::min(task.lines.size(), 4 * task.phase.freedom()));
  const auto share_within = [&](double widths) {
    const auto is_blended = [&](const Line& line) {
      return std::ranges::any_of(task.lines, [&](const Line& other) {
        return &other != &line && std::abs(other.position(best.strain) - line.position(best.strain)) < widths * width;
      });
    };
    return static_cast<double>(std::ranges::count_if(first, is_blended)) / static_cast<double>(first.size());
  };
  nearly_symmetric_ = task.phase.freedom() > 1 && share_within(1.2) >= 0.5;
  shuffled_ = nearly_symmetric_ && task.phase.freedom() > 2 && share_within(0.6) >= 0.7;
  if (!nearly_symmetric_) return;
  // In a cell that nearly has a higher symmetry, peaks do not tell which way it departs from that, and each way is a
  // minimum of its own.
  for (const double share : {0.0, 0.5, 2.0}) {
    Indexer::Way way = best;
    for (double& departure : std::span(way.strain).subspan(1)) departure *= share;
    const auto is_within = [&](const Indexer::Way& other, double widths) {
      return std::ranges::all_of(first, [&](const Line& line) {
        return std::abs(line.position(way.strain) - line.position(other.strain)) < widths * width;
      });
    };
    const auto is_tried = [&](const Indexer::Way& other) { return is_within(other, 0.2); };
    if ((share == 0 || is_within(best, 2)) && std::ranges::none_of(starts_, is_tried)) starts_.push_back(way);
  }
  if (!shuffled_) return;
  // With several ways to depart, the lines of a blend can also change places.
  const double step = 0.8 * width / task.lines[std::min(task.lines.size() - 1, most_fitted_lines / 2)].start;
  for (std::size_t index = 1; index < task.phase.freedom(); ++index) {
    for (const double sign : {-1, 1}) starts_.emplace_back(best).strain[index] += sign * step;
  }
}

CellFitter::Trial CellFitter::try_start(const Indexer::Task& task, const Indexer::Way& way, double width) {
  using enum PawleyFit::Progress;
  const Trial failed{
      .cell = {.failure = way.log_odds < 2 * Indexer::convincing_odds ? Failure::absent : Failure::not_converged}};
  if (!start_at(task, way, width)) return failed;
  // First each peak finds its own place, so that one that is another phase's cannot drag the rest along.
  Overlaps::loosen(pawley_);
  if (refine_with_hidden_peaks(rough_tolerance) == broken) return failed;
  const double span = points_.x[points_.size - 1] - points_.x.front();
  PawleyFit::Progress progress = unfinished;
  // A line that is tied tells more of its neighbours.
  for (int round = 0; round < 3; ++round) {
    scatter_ = scatter_of(pawley_, points_);
    pawley_.noise = scatter_.noise;
    if (!overlaps_.tighten(pawley_, task.phase, span)) break;
    // Where the lines scatter, so do their shapes.
    const bool look_again = round == 0 && overlaps_.consensus().scatter() == 0;
    progress = look_again ? refine_with_hidden_peaks(fine_tolerance) : pawley_.refine(fine_tolerance);
    if (progress == broken) return failed;
  }
  if (progress != converged && pawley_.refine(fine_tolerance) != converged) return failed;
  Trial trial{.strain = pawley_.strain(),
              .agreement = overlaps_.agreement_beyond(Indexer::assumed_scatter(task.phase), task.phase.freedom())};
  if (starts_.size() > 1) {
    trial.deviance = pawley_.deviance();
    if (nearly_symmetric_ && !shuffled_) trial.latitude = pawley_.latitude();
    trial.excuses = overlaps_.excuses(pawley_, task.phase);
  }
  trial.cell = way.log_odds + trial.agreement < Indexer::convincing_odds ? FittedCell{.failure = Failure::absent}
                                                                         : conclude(task, trial.covariance);
  return trial;
}

/// Refines the fit, and once more if that brings further peaks to light.
PawleyFit::Progress CellFitter::refine_with_hidden_peaks(double tolerance) {
  const PawleyFit::Progress progress = pawley_.refine(tolerance);
  if (progress == PawleyFit::Progress::broken) return progress;
  const std::vector<fitting::PseudoVoigt> hidden = hidden_peaks(pawley_, points_);
  if (!pawley_.drop_hollow_peaks() && hidden.empty()) return progress;
  for (const fitting::PseudoVoigt& peak : hidden) pawley_.add_foreign(peak.area, peak.centre, peak.width);
  const PawleyFit::Progress again = pawley_.refine(tolerance);
  return again != PawleyFit::Progress::broken && pawley_.drop_hollow_peaks() ? pawley_.refine(tolerance) : again;
}

FittedCell CellFitter::conclude(const Indexer::Task& task, Covariance& covariance) {
  const std::size_t freedom = task.phase.freedom();
  const Overlaps::Tally tally = overlaps_.tally(pawley_);
  if (tally.missing > (task.phase.knows_atoms() ? 0.08 : 0.55) * tally.strength) return {.failure = Failure::absent};
  if (overlaps_.shows_one_zone(pawley_)) return {.failure = Failure::absent};
  if (tally.holding + tally.pulled <= freedom) return {.failure = Failure::undetermined};
  const Consensus& consensus = overlaps_.consensus();
  if (tally.holding <= freedom || tally.pulled > tally.holding || consensus.scatter() >= Consensus::most_scatter) {
    return {.failure = Failure::misfit};
  }
  const PawleyFit::Estimate estimate = pawley_.estimate();
  covariance = whole_covariance(estimate.covariance, pawley_, overlaps_, freedom, tally.holding);
  for (std::size_t index = 0; index < freedom; ++index) {
    if (!(covariance[index][index] < 0.005 * 0.005)) return {.failure = Failure::undetermined};
  }
  FittedCell cell{.chi2 = scatter_.chi2, .lines = tally.holding};
  task.phase.describe(pawley_.strain(), covariance, cell.values, cell.sigmas);

  // Lines that were not fitted, or have moved across an end, count by their strengths, so that the area does not jump.
  double all = 0;
  for (const Line& line : task.lines) {
    if (line.start >= task.points.x.front() && line.start <= task.points.x[task.points.size - 1]) all += line.strength;
  }
  const double factor = all / tally.strength;
  cell.area = tally.area * factor;
  const double guessed = 0.3 * (cell.area - tally.area);
  cell.area_sigma = std::sqrt((estimate.area_variance + tally.area_variance) * factor * factor + guessed * guessed);
  return cell;
}

}  // namespace ringstream::crystal
