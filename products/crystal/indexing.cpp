#include "products/crystal/indexing.hpp"

#include <algorithm>
#include <tuple>

namespace ringstream::crystal {
namespace {

/// The log of the odds from which a way is worth a fit, which may raise them.
constexpr double promising_odds = 2.5;
/// By how much the log of a way's odds may be below the best one's, for a fit to decide between them.
constexpr double rival_odds = 6;

bool cube_has_line(char centring, long square) {
  if (square < 1) return false;
  if (centring == 'I' && square % 2 != 0) return false;
  if (centring == 'F' && square % 8 != 3 && square % 4 != 0) return false;
  // Legendre's condition for a sum of three squares.
  while (square % 4 == 0) square /= 4;
  return square % 8 != 7;
}

/// Where a way expects a line.
struct Forecast {
  Forecast(const Line& line, const Indexer::Way& way, std::size_t freedom) : position(line.position(way.strain)) {
    slope = -line.start * line.start / position;
    for (std::size_t row = 0; row < freedom; ++row) pull[row] = slope * dot(way.covariance[row], line.response);
    variance = slope * dot(pull, line.response);
  }

  /// A peak's distance from there, as the squares of positions have it.
  [[nodiscard]] double distance(double peak) const { return (peak * peak - position * position) / (2 * position); }

  double position;
  double slope = 0;
  /// The covariance of the position with each strain.
  Strain pull{};
  double variance = 0;
};

}  // namespace

Failure Indexer::index(const Task& task) {
  const std::size_t freedom = task.phase.freedom();
  find_targets(task);
  if (targets_.size() <= freedom) return Failure::absent;
  order_.clear();
  for (const Line& line : task.lines) order_.push_back(&line);
  if (task.phase.knows_atoms()) {
    // Far lines have many peaks to choose from, so they come later than their strength alone would have them.
    const auto merit = [](const Line* line) { return std::pair(-line->strength / (line->start * line->start), line); };
    std::ranges::sort(order_, {}, merit);
  }
  order_.resize(std::min(order_.size(), 10 + 6 * freedom));
  farthest_ = std::ranges::max(order_, {}, &Line::start)->start;

  // Mostly a narrow search explains nearly all peaks, and then no wider one can do better.
  follow(task, 24);
  if (freedom > 1) {
    const std::bitset<most_peaks>& taken = best().taken;
    std::size_t passed = targets_.size();
    while (passed > 0 && !taken[passed - 1]) --passed;
    const bool clear = best().log_odds > 3 * convincing_odds && 10 * taken.count() >= 9 * passed;
    if (!clear) follow(task, 24 * freedom * (freedom - 1));
  }
  return choose(task);
}

void Indexer::find_targets(const Task& task) {
  const std::span<const SeenPeak> peaks = task.search.peaks();
  const double low = task.points.x.front();
  const double high = task.points.x[task.points.size - 1];
  targets_.clear();
  for (std::size_t index = 0; index < std::min(peaks.size(), most_peaks); ++index) {
    const SeenPeak& peak = peaks[index];
    const std::size_t first = index - std::min<std::size_t>(index, 3);
    const std::size_t last = std::min(index + 3, peaks.size() - 1);
    // A peak that is wider than its neighbours is a blend, whose lines lie off its middle.
    double narrowest = peak.width;
    for (const SeenPeak& other : peaks.subspan(first, last + 1 - first)) {
      if (other.significance > 8) narrowest = std::min(narrowest, std::max(other.width, 0.7 * peak.width));
    }
    const double blend = std::max(peak.width * peak.width - 1.3 * narrowest * narrowest, 0.0);
    const double floor = assumed_scatter(task.phase) * peak.width;
    const double span = peaks[last].position - peaks[first].position;
    const double nearby = last - first < 3 ? 0 : static_cast<double>(last - first - 1) / span;
    targets_.push_back({.position = peak.position,
                        .variance = peak.sigma * peak.sigma + floor * floor + 0.1 * blend,
                        .width = peak.width,
                        .density = std::max(nearby, static_cast<double>(peaks.size()) / (high - low))});
  }
}

void Indexer::follow(const Task& task, std::size_t beam) {
  ways_.assign(1, {});
  for (std::size_t index = 0; index < task.phase.freedom(); ++index) {
    ways_.front().covariance[index][index] = task.max_strain * task.max_strain / (index == 0 ? 4 : 6);
  }
  for (const Line* line : order_) {
    const auto near = std::ranges::lower_bound(targets_, line->start, {}, &Target::position);
    const double width = (near == targets_.end() ? targets_.back() : *near).width;
    branches_.clear();
    for (std::size_t way = 0; way < ways_.size(); ++way) branch(task, *line, way, width);
    take_branches(task, *line, beam);
  }
  credit_explained_peaks();
}

void Indexer::branch(const Task& task, const Line& line, std::size_t number, double width) {
  const Way& way = ways_[number];
  const Forecast forecast(line, way, task.phase.freedom());
  const double noise = task.search.area_noise(task.points, forecast.position, width);
  const double expected = std::isfinite(noise) ? way.scale * line.strength / noise : 0;
  const double sure = task.phase.knows_atoms() ? 0.9 : 0.75;
  const double seen = expected > 10 ? sure : expected > 3 ? 0.55 : expected > 0 ? 0.2 : 0.02;

  double missed = 1 - seen;
  const double reach = 3.5 * std::sqrt(forecast.variance) + 2 * width;
  const std::size_t first_branch = branches_.size();
  bool settled = forecast.variance < 0.03 * width * width;
  for (auto target = std::ranges::lower_bound(targets_, forecast.position - reach, {}, &Target::position);
       target != targets_.end() && target->position < forecast.position + reach; ++target) {
    const auto peak = static_cast<std::size_t>(target - targets_.begin());
    const double distance = forecast.distance(target->position);
    // It may be hidden in that peak.
    if (std::abs(distance) < 0.9 * target->width && forecast.variance < target->width * target->width) {
      missed = std::max(missed, way.taken[peak] ? 1 : 0.5);
    }
    const double variance = forecast.variance + target->variance;
    const double off = distance * distance / variance;
    const bool allowed = std::abs(line.start / target->position - 1) <= task.max_strain;
    if (way.taken[peak] || off > 16 || !allowed) continue;
    settled = settled && forecast.variance < 2 * target->variance;
    const double gain = std::log(0.4 * seen / (std::sqrt(variance) * target->density)) - off / 2;
    branches_.push_back({.log_odds = way.log_odds + gain, .way = number, .peak = peak});
  }
  branches_.push_back({.log_odds = way.log_odds + std::log(missed), .way = number});
  if (!settled) return;
  // All of these lead to about one strain, and would crowd out the other ways.
  branches_[first_branch] = std::ranges::max(std::span(branches_).subspan(first_branch), {}, &Branch::log_odds);
  branches_.resize(first_branch + 1);
}

void Indexer::take_branches(const Task& task, const Line& line, std::size_t beam) {
  const double least = std::ranges::max(branches_, {}, &Branch::log_odds).log_odds - 14;
  std::erase_if(branches_, [&](const Branch& one) { return one.log_odds < least; });
  std::ranges::sort(branches_, {}, [](const Branch& one) { return std::tuple(-one.log_odds, one.way, one.peak); });
  branches_.resize(std::min(branches_.size(), beam));
  next_.clear();
  const std::size_t freedom = task.phase.freedom();
  for (const Branch& one : branches_) {
    Way& way = next_.emplace_back(ways_[one.way]);
    way.log_odds = one.log_odds;
    if (one.peak == most_peaks) {
      // Intensities may fall faster than was thought.
      const double surprise = ways_[one.way].log_odds - one.log_odds;
      if (surprise < 0.7) continue;
      way.scale *= 0.7;
      way.missed += line.strength;
      continue;
    }
    const Target& target = targets_[one.peak];
    const Forecast forecast(line, way, freedom);
    for (std::size_t row = 0; row < freedom; ++row) {
      const double gain = forecast.pull[row] / (forecast.variance + target.variance);
      way.strain[row] += gain * forecast.distance(target.position);
      for (std::size_t column = 0; column < freedom; ++column)
        way.covariance[row][column] -= gain * forecast.pull[column];
    }
    way.scale = std::min(way.scale, task.search.peaks()[one.peak].area / line.strength);
    way.matched += line.strength;
    way.taken.set(one.peak);
  }
  ways_.swap(next_);
}

/// Some of fluorite's lines are exactly those of iron with half the cell, and silicon has none that fluorite lacks. The
/// others then show whose they are.
bool Indexer::is_part_of_larger_cube(const Task& task, const Way& way) const {
  if (task.phase.freedom() > 1) return false;
  // The way's first line is the one whose h² + k² + l² is `first` in the other cell.
  for (int first = 1; first <= 16; ++first) {
    for (const char centring : {'P', 'I', 'F'}) {
      if (!cube_has_line(centring, first)) continue;
      const double unit = std::pow(task.phase.lines().front().position(way.strain), 2) / first;
      if (odds_of_cube(task, way, centring, unit) > 4.3) return true;
    }
  }
  return false;
}

/// Against its further lines being chance. The squares of its positions are whole multiples of `unit`.
double Indexer::odds_of_cube(const Task& task, const Way& way, char centring, double unit) const {
  const std::span<const SeenPeak> peaks = task.search.peaks();
  double strongest = 0;
  for (std::size_t peak = 0; peak < targets_.size(); ++peak) {
    if (!way.taken[peak]) continue;
    strongest = std::max(strongest, peaks[peak].area);
    const double square = std::pow(peaks[peak].position, 2) / unit;
    const double distance = (square - std::round(square)) * unit / (2 * peaks[peak].position);
    if (std::abs(distance) > peaks[peak].width || !cube_has_line(centring, std::lround(square))) return 0;
  }
  double odds = 0;
  bool has_strong = false;
  auto square = static_cast<long>(std::pow(task.points.x.front(), 2) / unit);
  for (int further = 0; further < 12;) {
    const double position = std::sqrt(static_cast<double>(++square) * unit);
    if (position > targets_.back().position + targets_.back().width) break;
    auto near = std::ranges::lower_bound(targets_, position, {}, &Target::position);
    if (near == targets_.end() || (near != targets_.begin() && 2 * position < near[-1].position + near->position))
      --near;
    const auto peak = static_cast<std::size_t>(near - targets_.begin());
    const auto is_own = [&](const Line& line) { return std::abs(line.position(way.strain) - position) < near->width; };
    if (!cube_has_line(centring, square) || std::ranges::any_of(task.lines, is_own)) continue;
    ++further;
    const double variance = near->variance + position * position * way.covariance[0][0];
    const double off = std::pow(near->position - position, 2) / variance;
    odds += std::log(0.4 + 0.6 * 0.4 * std::exp(-off / 2) / (std::sqrt(variance) * near->density));
    // Faint ones may be the phase's own superlattice.
    has_strong = has_strong || (off < 9 && peaks[peak].area > 0.15 * strongest);
  }
  return has_strong ? odds : 0;
}

/// The fewer peaks a way leaves to other phases, the less likely it is that chance has put peaks at its lines.
void Indexer::credit_explained_peaks() {
  for (Way& way : ways_) {
    std::size_t passed = targets_.size();
    while (passed > 0 && !way.taken[passed - 1] && targets_[passed - 1].position > farthest_) --passed;
    const auto own = static_cast<double>(way.taken.count());
    const double others = static_cast<double>(passed) - own + 1;
    way.log_odds += own + others * std::log(others / (own + others));
  }
  std::ranges::sort(ways_, std::greater(), &Way::log_odds);
}

Failure Indexer::choose(const Task& task) {
  std::erase_if(ways_, [&](const Way& way) {
    // A body-centred cube has all the even lines of a larger face-centred one.
    const bool lacks_lines = task.phase.freedom() == 1 && way.missed > 0.85 * way.matched;
    return lacks_lines || way.log_odds < 0 || way.taken.count() <= task.phase.freedom();
  });
  const auto has_promise = [&] { return !ways_.empty() && best().log_odds > promising_odds; };
  while (has_promise() && is_part_of_larger_cube(task, best())) {
    const std::bitset<most_peaks> others = best().taken;
    std::erase_if(ways_, [&](const Way& way) { return 2 * (way.taken & others).count() > way.taken.count(); });
  }
  if (!has_promise()) return Failure::absent;
  // Of two phases with one structure, the nearer is meant.
  const auto is_apart = [&](const Way& way) { return 3 * (way.taken & best().taken).count() <= way.taken.count(); };
  for (Way& way : ways_) {
    const bool nearer = dot(way.strain, way.strain) < dot(best().strain, best().strain);
    const bool likely = way.log_odds > std::max(0.6 * best().log_odds, convincing_odds);
    if (nearer && likely && is_apart(way) && !is_part_of_larger_cube(task, way)) std::swap(way, ways_.front());
  }
  const double width = targets_[targets_.size() / 2].width;
  next_.assign(1, best());
  for (const Way& way : ways_) {
    if (next_.size() > std::min<std::size_t>(task.phase.freedom(), 4)) break;
    if (way.log_odds < best().log_odds - rival_odds || (is_apart(way) && way.log_odds > convincing_odds)) continue;
    const auto is_like = [&](const Way& other) {
      return std::ranges::all_of(order_, [&](const Line* line) {
        return std::abs(line->position(way.strain) - line->position(other.strain)) < 0.6 * width;
      });
    };
    if (std::ranges::none_of(next_, is_like) && !is_part_of_larger_cube(task, way)) next_.push_back(way);
  }
  ways_.swap(next_);
  return Failure::none;
}

}  // namespace ringstream::crystal
