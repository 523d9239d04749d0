// The strains from which a cell is fitted.

#include <algorithm>

#include "products/crystal/cell_fit.hpp"

namespace ringstream::crystal {

/// About the strain that parts two lines in the middle of the pattern by their width.
double CellFitter::resolving_strain(double width) const { return width / points_.x[points_.size / 2]; }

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
  closing_.reset();
  // With a higher symmetry nearby, most lines have a partner.
  if (task.phase.freedom() == 2) closing_ = closing_strain(task.lines, best.strain, 2 * resolving_strain(width), 0.375);
  nearly_symmetric_ = nearly_symmetric_ || closing_;
  if (!nearly_symmetric_) return;
  // In a cell that nearly has a higher symmetry, peaks do not tell which way it departs from that, and each way is a
  // minimum of its own.
  const auto add_start = [&](const Indexer::Way& way, double most_widths) {
    const auto is_within = [&](const Indexer::Way& other, double widths) {
      return std::ranges::all_of(first, [&](const Line& line) {
        return std::abs(line.position(way.strain) - line.position(other.strain)) < widths * width;
      });
    };
    const auto is_tried = [&](const Indexer::Way& other) { return is_within(other, 0.2); };
    if (is_within(best, most_widths) && std::ranges::none_of(starts_, is_tried)) starts_.push_back(way);
  };
  if (closing_) {
    Indexer::Way way = best;
    for (const double share : {0.4, -0.4}) {
      way.strain[1] = *closing_ + share * resolving_strain(width);
      add_start(way, 2);
    }
    way.strain[1] = 0;
    add_start(way, HUGE_VAL);
    return;
  }
  for (const double share : {0.0, 0.5, 2.0}) {
    Indexer::Way way = best;
    for (double& departure : std::span(way.strain).subspan(1)) departure *= share;
    add_start(way, share == 0 ? HUGE_VAL : 2);
  }
  if (!shuffled_) return;
  // With several ways to depart, the lines of a blend can also change places.
  const double step = 0.8 * width / task.lines[std::min(task.lines.size() - 1, most_fitted_lines / 2)].start;
  for (std::size_t index = 1; index < task.phase.freedom(); ++index) {
    for (const double sign : {-1, 1}) starts_.emplace_back(best).strain[index] += sign * step;
  }
}

void CellFitter::try_starts(const Indexer::Task& task, double width) {
  softened_ = nearly_symmetric_ && allow_for_shapes(task, width);
  trials_.clear();
  for (const Indexer::Way& start : starts_) {
    add_trial(task, start, width);
    const Trial& trial = trials_.back();
    if (trial.cell.failure != Failure::none) continue;
    // So many lines do not agree so well by chance.
    if (trial.agreement > 15 && !nearly_symmetric_) break;
    // With nothing to excuse, the scan finds the other splittings.
    if (closing_ && trial.excuses < 20 && trials_.size() >= indexer_.ways().size()) break;
  }
}

void CellFitter::add_trial(const Indexer::Task& task, const Indexer::Way& start, double width) {
  Trial& trial = trials_.emplace_back(try_start(task, start, width));
  const auto keep_fit = [&] {
    if (!closing_ || trial.cell.failure != Failure::none) return;
    fits_.resize(std::max(fits_.size(), trials_.size()));
    fits_[trials_.size() - 1] = pawley_;
  };
  keep_fit();
  // A detached blend keeps the splitting that it had, and that misfit can make a wrong start the best.
  const auto is_frozen = [](const PawleyFit::Blend& blend) { return blend.detached && !blend.foreign; };
  if (!nearly_symmetric_ || shuffled_ || trial.cell.failure != Failure::none ||
      std::ranges::none_of(pawley_.blends, is_frozen) || stay_within(task, start.strain, trial.strain, 0.1 * width)) {
    return;
  }
  Indexer::Way again = start;
  again.strain = trial.strain;
  const Trial second = try_start(task, again, width);
  if (second.cell.failure != Failure::none) return;
  trial = second;
  keep_fit();
}

}  // namespace ringstream::crystal
