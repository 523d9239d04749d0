#include "products/fitting/peak_fit.hpp"

#include <algorithm>

namespace ringstream::fitting {
namespace {

/// In sigmas. A window offers noise some hundred places and widths to look like a peak.
constexpr double least_significance = 5;
constexpr LeastSquares::Effort rough_effort{.steps = 12, .tolerance = 0.3};

}  // namespace

std::string_view reason_for(PeakStatus status) {
  constexpr std::array<std::string_view, 8> reasons{
      "",
      "too few bins have data",
      "nothing stands out of the noise",
      "the fit does not converge",
      "it reaches beyond the window",
      "it is narrower than a bin",
      "it is too wide to be told from the background in this window",
      "it cannot be told from its neighbour",
  };
  return reasons[static_cast<std::size_t>(status)];
}

std::size_t PeakFit::found() const {
  return static_cast<std::size_t>(std::ranges::count(peaks, PeakStatus::found, &FittedPeak::status));
}

bool PeakFit::is_better_than(const PeakFit& other) const {
  return found() > other.found() ? !(chi2 > 1.1 * other.chi2) : chi2 < 0.8 * other.chi2;
}

PseudoVoigt PeakFitter::peak(std::size_t index) const {
  const double* const own = &parameters_[model_.terms + 4 * index];
  return {own[0], own[1], own[2], own[3]};
}

void PeakFitter::add_peak(PseudoVoigt peak) {
  if (model_.shape != PeakShape::pseudo_voigt) peak.eta = model_.shape == PeakShape::gaussian ? 0 : 1;
  parameters_.insert(parameters_.end(), {peak.area, std::clamp(peak.centre, model_.first, model_.last),
                                         std::clamp(peak.width, model_.pitch, model_.last - model_.first), peak.eta});
}

void PeakFitter::remove_peak(std::size_t index) {
  const auto own = parameters_.begin() + static_cast<std::ptrdiff_t>(model_.terms + 4 * index);
  parameters_.erase(own, own + 4);
}

bool PeakFitter::improve(LeastSquares::Effort effort) {
  return solver_.minimise(model_, *points_, parameters_, effort);
}

void PeakFitter::fit(const Task& task, Points& points, PeakFit& result) {
  result.peaks.clear();
  result.chi2 = NAN;
  result.of_others = PeakStatus::no_data;
  const std::size_t each = task.shape == PeakShape::pseudo_voigt ? 4 : 3;
  if (points.present <= task.baseline_terms + each * task.peaks) return;

  points_ = &points;
  model_.terms = task.baseline_terms;
  model_.shape = task.shape;
  model_.first = points.x[0];
  model_.last = points.x[points.size - 1];
  model_.pitch = (model_.last - model_.first) / static_cast<double>(points.size - 1);
  bool as_before = false;
  if (!task.expected.empty()) {
    start_with(task.expected);
    const bool converged = improve({});
    finish(add_missing_peaks(task.peaks) ? improve({}) : converged, result);
    const double usual = points.errors < Errors::relative ? std::max(task.expected_chi2, 1.0) : task.expected_chi2;
    as_before = result.chi2 <= usual * (1.2 + 4 * std::sqrt(2 / result.freedom));
    // Where nothing is left to explain, a search finds no more.
    const bool explained = points.errors == Errors::at_least && solver_.scale() == 1;
    const bool complete = result.found() == task.peaks || (explained && result.found() == result.peaks.size());
    if (as_before && complete) return;
  }
  PeakFit& fresh = task.expected.empty() ? result : afresh_;
  start_with_baseline();
  add_missing_peaks(task.peaks);
  for (std::size_t round = 0; !as_before && round < task.peaks && exchange_a_peak(task.peaks);) ++round;
  finish(improve({}), fresh);
  if (!task.expected.empty() && fresh.is_better_than(result)) std::swap(result, fresh);
}

void PeakFitter::start_with_baseline() {
  parameters_.assign(model_.terms, 0);
  for (const double value : points_->y) parameters_[0] += value / static_cast<double>(points_->present);
  improve({.steps = 2, .tolerance = rough_effort.tolerance});
}

void PeakFitter::start_with(std::span<const PseudoVoigt> expected) {
  starts_.assign(expected.begin(), expected.end());
  if (std::ranges::count(starts_, 0.0, &PseudoVoigt::width) > 0) start_with_baseline();
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    if (expected[index].width > 0) continue;
    double room = (model_.last - model_.first) / 2;
    for (const PseudoVoigt& other : expected) {
      if (&other != &expected[index]) room = std::min(room, std::abs(other.centre - expected[index].centre));
    }
    PseudoVoigt& start = starts_[index];
    const Bump bump = find_bump(start.centre - room / 3, start.centre + room / 3);
    if (bump.significance > 0) start = bump.peak;
    start.width = std::min(start.width > 0 ? start.width : room / 2, room);
  }
  parameters_.assign(model_.terms, 0);
  for (const double value : points_->y) parameters_[0] += value / static_cast<double>(points_->present);
  for (PseudoVoigt& start : starts_) {
    start.area = 0;
    add_peak(start);
  }
  model_.linear = true;
  improve({.steps = 1, .tolerance = HUGE_VAL});
  model_.linear = false;
  for (std::size_t index = peak_count(); index-- > 0;) {
    if (!(peak(index).area > 0)) remove_peak(index);
  }
}

PeakFitter::Bump PeakFitter::find_bump(double low, double high) {
  // A box is compared with one as wide on either side, which takes out what the baseline has missed.
  const Points& points = *points_;
  const std::size_t size = points.size;
  sums_.assign(2 * (size + 1), 0);
  double* const weights = sums_.data();
  double* const residuals = weights + size + 1;
  for (std::size_t point = 0; point < size; ++point) {
    const double weight = points.weight[point] * points.weight[point];
    weights[point + 1] = weights[point] + weight;
    residuals[point + 1] = residuals[point] + weight * (points.y[point] - solver_.values()[point]);
  }
  Bump best;
  for (std::size_t width = 2; width <= (size + 1) / 2; width += (width + 1) / 2) {
    for (std::size_t begin = 0; begin + width <= size; begin += (width + 3) / 4) {
      const std::size_t end = begin + width;
      const std::size_t from = begin - std::min(begin, width);
      const std::size_t to = std::min(end + width, size);
      const double inside = weights[end] - weights[begin];
      const double around = (weights[begin] - weights[from]) + (weights[to] - weights[end]);
      const double within = residuals[end] - residuals[begin];
      const double excess = within * around - (residuals[to] - residuals[from] - within) * inside;
      const double variance = inside * around * (inside + around);
      const bool is_clearer = excess > 0 && variance > 0 && excess * excess > best.significance * variance;
      if (!is_clearer) continue;
      const double centre = (points.x[begin] + points.x[end - 1]) / 2;
      if (centre < low || centre > high) continue;
      const double full_width = 0.8 * static_cast<double>(width) * model_.pitch;
      best = {{1.6 * excess / (inside * around) * full_width, centre, full_width, 0.3}, excess * excess / variance};
    }
  }
  if (points.errors != Errors::at_least) {
    // The scatter may be mostly that of peaks which have yet to be found.
    const double variance = solver_.sum_of_squares() / static_cast<double>(points.present) / 4;
    best.significance /= points.errors == Errors::roughly ? std::min(variance, 1.0) : variance;
  }
  best.significance = std::sqrt(best.significance);
  return best;
}

bool PeakFitter::add_missing_peaks(std::size_t wanted) {
  const std::size_t before = peak_count();
  while (peak_count() < wanted) {
    const Bump bump = find_bump(-HUGE_VAL, HUGE_VAL);
    if (!(bump.significance > 3)) break;
    // On the flank of a peak, it is more likely a sign that this is two.
    std::size_t blend = 0;
    const auto distance = [&](std::size_t index) {
      return std::abs(peak(index).centre - bump.peak.centre) / peak(index).width;
    };
    for (std::size_t index = 1; index < peak_count(); ++index)
      blend = distance(index) < distance(blend) ? index : blend;
    const bool may_be_two = peak_count() > 0 && distance(blend) < 1.5;
    before_ = parameters_;
    add_peak(bump.peak);
    improve(rough_effort);
    if (may_be_two) try_as_two(blend);
  }
  return peak_count() > before;
}

void PeakFitter::try_as_two(std::size_t blend) {
  double least = solver_.sum_of_squares();
  best_ = parameters_;
  // Two halves, or a shoulder on either side: the new one's share of the area, and its distance in widths.
  for (const auto& [share, distance] : {std::pair(0.5, 0.6), {0.15, 0.8}, {0.15, -0.8}}) {
    if (points_->errors == Errors::at_least && least < 1.2 * static_cast<double>(points_->present)) break;
    parameters_ = before_;
    const PseudoVoigt whole = peak(blend);
    const double width = (1 - 0.8 * share) * whole.width;
    remove_peak(blend);
    add_peak({(1 - share) * whole.area, whole.centre - share * distance * whole.width, width, whole.eta});
    add_peak({share * whole.area, whole.centre + (1 - share) * distance * whole.width, width, whole.eta});
    improve(rough_effort);
    if (!(solver_.sum_of_squares() < least)) continue;
    least = solver_.sum_of_squares();
    best_ = parameters_;
  }
  parameters_ = best_;
  improve({.steps = 0});
}

bool PeakFitter::exchange_a_peak(std::size_t wanted) {
  if (wanted < 2 || peak_count() < wanted) return false;
  improve({.steps = 40, .tolerance = 0.01});
  const double squares = solver_.sum_of_squares();
  if (points_->errors == Errors::at_least && squares < 1.3 * static_cast<double>(points_->present)) return false;
  std::vector<double> best = parameters_;
  double least = 0.9 * squares;
  if (add_missing_peaks(wanted + 1)) {
    const std::vector<double> too_many = parameters_;
    for (std::size_t index = 0; index <= wanted; ++index) {
      parameters_ = too_many;
      remove_peak(index);
      improve(rough_effort);
      if (!(solver_.sum_of_squares() < least)) continue;
      least = solver_.sum_of_squares();
      best = parameters_;
    }
  }
  parameters_ = best;
  return least < 0.9 * squares;
}

std::optional<PeakFitter::Suspect> PeakFitter::least_real_peak() {
  const auto area_of = [&](std::size_t index) { return model_.terms + 4 * index; };
  chosen_.clear();
  for (std::size_t term = 0; term < model_.terms; ++term) chosen_.push_back(term);
  for (std::size_t index = 0; index < peak_count(); ++index) chosen_.push_back(area_of(index));
  const bool determined = solver_.find_errors(*points_) && solver_.sigmas_among(chosen_, peak_count(), sigmas_);
  if (peak_count() == 0) return std::nullopt;

  double needed = least_significance;
  if (determined && points_->errors >= Errors::relative) {
    // Student's distribution, by the first terms of its series.
    const double ratio = needed * needed / (4 * solver_.freedom());
    needed *= 1 + ratio + ratio * ratio;
  }
  const auto significance = [&](std::size_t index) { return peak(index).area / (determined ? sigmas_[index] : 1); };
  std::size_t weakest = 0;
  for (std::size_t index = 1; index < peak_count(); ++index) {
    if (significance(index) < significance(weakest)) weakest = index;
  }
  if (!determined || !(significance(weakest) >= needed)) return Suspect{.index = weakest};

  for (std::size_t one = 0; one < peak_count(); ++one) {
    for (std::size_t other = 0; other < peak_count(); ++other) {
      if (other == one || significance(other) < significance(one)) continue;
      // Two in one place only make up for the shape of one.
      const double apart = std::abs(peak(one).centre - peak(other).centre) / (peak(one).width + peak(other).width);
      if (apart > 0.15 && (apart > 1 || peak(one).area > least_significance * solver_.sigma(area_of(one)))) continue;
      return Suspect{.index = one, .why = PeakStatus::unresolved, .may_stay = apart > 0.15};
    }
  }
  return std::nullopt;
}

void PeakFitter::finish(bool converged, PeakFit& result) {
  result.peaks.clear();
  result.of_others = PeakStatus::no_peak;
  while (const std::optional<Suspect> suspect = least_real_peak()) {
    // A peak may be needed although its neighbour leaves its area uncertain. The fit without it tells.
    const double variance = solver_.scale() * static_cast<double>(points_->present) / solver_.freedom();
    const double allowed = solver_.sum_of_squares() + least_significance * least_significance * variance;
    before_ = parameters_;
    remove_peak(suspect->index);
    converged = improve(peak_count() > 0 ? LeastSquares::Effort() : rough_effort);
    if (suspect->may_stay && solver_.sum_of_squares() > allowed) {
      parameters_ = before_;
      converged = improve({});
      if (solver_.find_errors(*points_)) break;
      remove_peak(suspect->index);
      converged = improve({});
    }
    result.of_others = std::max(result.of_others, suspect->why);
  }
  result.chi2 = solver_.chi2();
  result.freedom = solver_.freedom();
  std::copy_n(parameters_.begin(), model_.terms, result.baseline.begin());
  for (std::size_t index = 0; index < peak_count(); ++index) {
    const std::size_t at = model_.terms + 4 * index;
    FittedPeak fitted{peak(index),
                      {solver_.sigma(at), solver_.sigma(at + 1), solver_.sigma(at + 2), solver_.sigma(at + 3)}};
    if (model_.shape == PeakShape::pseudo_voigt && fitted.sigma.eta == 0) {
      widen_for_limit_of_eta(at, fitted.sigma);
    }
    fitted.status = status_of(fitted);
    if (!converged && fitted.status == PeakStatus::found) fitted.status = PeakStatus::not_converged;
    result.peaks.push_back(fitted);
  }
  // No peak of the model can lie outside, so the flank of one that does is often fitted as two side by side.
  for (FittedPeak& fitted : result.peaks) {
    const auto is_close_at_edge = [&](const FittedPeak& other) {
      return other.status == PeakStatus::at_edge &&
             std::abs(other.value.centre - fitted.value.centre) < 2 * fitted.value.width;
    };
    if (fitted.status == PeakStatus::found && std::ranges::any_of(result.peaks, is_close_at_edge)) {
      fitted.status = PeakStatus::unresolved;
    }
  }
  std::ranges::sort(result.peaks, {}, [](const FittedPeak& fitted) { return fitted.value.centre; });
}

void PeakFitter::widen_for_limit_of_eta(std::size_t at, PseudoVoigt& sigma) {
  const std::span<const std::size_t> free = solver_.free_parameters();
  chosen_.assign(free.begin(), free.end());
  std::erase_if(chosen_, [&](std::size_t parameter) { return parameter >= at && parameter < at + 4; });
  chosen_.insert(chosen_.end(), {at, at + 1, at + 2, at + 3});
  sigma.eta = 1;
  if (!solver_.sigmas_among(chosen_, 4, sigmas_)) return;
  // As far from the limit as raises chi² by 1, on the parabola whose bottom lies beyond it.
  const double beyond = std::abs(solver_.pull_on_last(chosen_));
  sigma.eta = std::sqrt(beyond * beyond + sigmas_.back() * sigmas_.back()) - beyond;
  const double share = sigma.eta * sigma.eta / (sigmas_.back() * sigmas_.back());
  for (const auto& [if_free, own] :
       {std::pair(sigmas_[0], &sigma.area), {sigmas_[1], &sigma.centre}, {sigmas_[2], &sigma.width}}) {
    if (*own > 0) *own = std::sqrt((1 - share) * *own * *own + share * if_free * if_free);
  }
}

PeakStatus PeakFitter::status_of(const FittedPeak& fitted) const {
  const Points& points = *points_;
  const double low = fitted.value.centre - fitted.value.width / 2;
  const double high = fitted.value.centre + fitted.value.width / 2;
  if (fitted.value.width > 0.6 * (model_.last - model_.first)) return PeakStatus::too_wide;
  if (low <= model_.first || high >= model_.last) return PeakStatus::at_edge;
  if (fitted.value.width < 0.9 * model_.pitch) return PeakStatus::too_narrow;
  // It must have been seen on either flank, and in most of its core.
  std::size_t before = 0;
  std::size_t after = 0;
  std::ptrdiff_t surplus = 0;
  for (std::size_t point = 0; point < points.size; ++point) {
    const bool present = points.weight[point] > 0;
    if (points.x[point] >= low && points.x[point] <= high) {
      surplus += present ? 1 : -1;
    } else if (present) {
      ++(points.x[point] < low ? before : after);
    }
  }
  if (before == 0 || after == 0 || surplus < 0) return PeakStatus::no_data;
  const bool has_errors = fitted.sigma.area > 0 && fitted.sigma.centre > 0 && fitted.sigma.width > 0;
  return has_errors && fitted.sigma.centre < fitted.value.width ? PeakStatus::found : PeakStatus::not_converged;
}

}  // namespace ringstream::fitting
