#include "products/crystal/cell_fit.hpp"

#include <algorithm>

#include "products/crystal/cell_errors.hpp"

namespace ringstream::crystal {
namespace {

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
  try_starts(task, width);
  // Where fewer lines meet by chance, a fit can still be caught, since they do not part at first.
  if (phase.freedom() == 2 && !nearly_symmetric_) {
    const Trial& best = trials_[best_trial(task, width)];
    if (best.cell.failure == Failure::none)
      closing_ = closing_strain(lines, best.strain, 0.1 * resolving_strain(width), 0.25);
    nearly_symmetric_ = closing_.has_value();
    if (closing_) try_starts(task, width);
  }
  return decide(task, width);
}

/// No line has quite the model's shape. In a bright pattern, a false splitting or false peaks would take that up and
/// fit best. So the points are trusted only as far as a first, cautious fit can follow them.
bool CellFitter::allow_for_shapes(const Indexer::Task& task, double width) {
  constexpr double usual_misfit = 0.01;
  constexpr double least_misfit = 0.001;
  const double noise = search_.noise();
  plain_points_ = points_;
  const bool matters = soften_peaks(points_, width, usual_misfit / noise, 0);
  double misfit = usual_misfit;
  if (matters && start_at(task, starts_.front(), width)) {
    Overlaps::loosen(pawley_);
    pawley_.holds_strain = false;
    if (refine_with_hidden_peaks(fine_tolerance) != PawleyFit::Progress::broken) {
      // Blends can take on another shape by splitting, and single lines cannot.
      misfit = std::max(shape_misfit(pawley_, points_), shape_misfit(pawley_, points_, 1));
    }
  }
  points_ = plain_points_;
  // Neighbours miss alike, so a misfit weighs more than noise does. Most of it is even, and moves no line.
  if (matters) soften_peaks(points_, width, 2 * std::max(misfit, least_misfit) / noise, 0.5 * misfit / noise);
  return matters;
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
  if (starts_.size() > 1 || closing_) {
    trial.deviance = pawley_.deviance();
    if (nearly_symmetric_ && !shuffled_) trial.latitude = pawley_.latitude();
    trial.excuses = overlaps_.excuses(pawley_, task.phase);
  }
  trial.cell = way.log_odds + trial.agreement < Indexer::convincing_odds ? FittedCell{.failure = Failure::absent}
                                                                         : conclude(task, trial.covariance);
  return trial;
}

/// Refines the fit, and again if that brings further peaks to light.
PawleyFit::Progress CellFitter::refine_with_hidden_peaks(double tolerance) {
  using enum PawleyFit::Progress;
  PawleyFit::Progress progress = pawley_.refine(tolerance);
  // Splittings are compared fairly only if each has found all peaks.
  for (int round = 0; progress != broken && round < (closing_ ? 2 : 1); ++round) {
    const std::vector<fitting::PseudoVoigt> hidden = hidden_peaks(pawley_, points_);
    if (!pawley_.drop_hollow_peaks() && hidden.empty()) break;
    for (const fitting::PseudoVoigt& peak : hidden) pawley_.add_foreign(peak.area, peak.centre, peak.width);
    progress = pawley_.refine(tolerance);
    if (progress != broken && pawley_.drop_hollow_peaks()) progress = pawley_.refine(tolerance);
  }
  return progress;
}

FittedCell CellFitter::conclude(const Indexer::Task& task, Covariance& covariance) {
  const std::size_t freedom = task.phase.freedom();
  const Overlaps::Tally tally = overlaps_.tally(pawley_);
  if (tally.missing > (task.phase.knows_atoms() ? 0.08 : 0.55) * tally.strength) return {.failure = Failure::absent};
  if (overlaps_.shows_one_zone(pawley_) || overlaps_.shows_a_third(pawley_)) return {.failure = Failure::absent};
  if (tally.holding + tally.pulled <= freedom) return {.failure = Failure::undetermined};
  const Consensus& consensus = overlaps_.consensus();
  if (tally.holding <= freedom || tally.pulled > tally.holding || consensus.scatter() >= Consensus::most_scatter) {
    return {.failure = Failure::misfit};
  }
  const PawleyFit::Estimate estimate = pawley_.estimate();
  covariance = whole_covariance(estimate.covariance, pawley_, overlaps_, freedom, tally.holding, closing_.has_value());
  // What moves whole blends off their places also moves the lines within them.
  const double resolved = resolving_strain(pawley_.width_at(points_.x[points_.size / 2]));
  if (closing_) covariance[1][1] += std::pow(consensus.scatter() * resolved, 2);
  for (std::size_t index = 0; index < freedom; ++index) {
    if (!(covariance[index][index] < 0.005 * 0.005)) return {.failure = Failure::undetermined};
  }
  FittedCell cell{.chi2 = scatter_.chi2, .lines = tally.holding};
  if (softened_) {
    plain_points_.expect(pawley_.model());
    cell.chi2 = scatter_of(pawley_, plain_points_).chi2;
  }
  task.phase.describe(pawley_.strain(), covariance, cell.values, cell.sigmas);

  const AreaChange change =
      area_beyond_fit(pawley_, task.lines, task.points.x.front(), task.points.x[task.points.size - 1]);
  double fitted = 0;
  for (const PawleyFit::Peak& peak : pawley_.peaks()) fitted += peak.line != nullptr ? peak.now.area : 0;
  const double factor = std::max(1 + change.area / fitted, 0.0);
  cell.area = tally.area * factor;
  // A shape that misses the points misses the tails by about as much.
  const double unfitted = 0.5 * shape_misfit(pawley_, points_) * cell.area;
  cell.area_sigma = std::sqrt((estimate.area_variance + tally.area_variance) * factor * factor + change.variance +
                              unfitted * unfitted);
  return cell;
}

}  // namespace ringstream::crystal
