#include "products/mapping/scan_grid.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <optional>

namespace ringstream::mapping {
namespace {

/// Rising positions of one motor.
using Stops = std::vector<double>;

/// Joins neighbours that are at most `gap` apart.
std::vector<std::span<const double>> clusters_of(std::span<const double> sorted, double gap) {
  std::vector<std::span<const double>> clusters;
  for (std::size_t first = 0, end = 1; first < sorted.size(); first = end++) {
    while (end < sorted.size() && sorted[end] - sorted[end - 1] <= gap) ++end;
    clusters.push_back(sorted.subspan(first, end - first));
  }
  return clusters;
}

Stops medians_of(const std::vector<std::span<const double>>& clusters) {
  Stops stops;
  for (const std::span<const double> one : clusters) {
    stops.push_back(std::midpoint(one[(one.size() - 1) / 2], one[one.size() / 2]));
  }
  return stops;
}

/// Where the stops are evenly spaced to that part of a step, with none or some of them absent, gives them all.
std::optional<Stops> on_even_steps(const Stops& stops, double tolerance) {
  if (stops.size() < 3) return std::nullopt;
  std::vector<double> gaps(stops.size() - 1);
  for (std::size_t index = 0; index < gaps.size(); ++index) gaps[index] = stops[index + 1] - stops[index];
  std::vector<double> sorted = gaps;
  std::ranges::sort(sorted);
  std::vector<double> places{0};
  for (const double gap : gaps) places.push_back(places.back() + std::round(gap / sorted[(sorted.size() - 1) / 2]));
  if (places.back() >= 2 * static_cast<double>(stops.size())) return std::nullopt;
  const double step = (stops.back() - stops.front()) / places.back();
  Stops all = ScanAxis::even({stops.front(), stops.back()}, static_cast<std::size_t>(places.back()) + 1).centres;
  for (std::size_t index = 0; index < stops.size(); ++index) {
    const double even = all[static_cast<std::size_t>(places[index])];
    if (std::abs(stops[index] - even) > tolerance * step) return std::nullopt;
  }
  return all;
}

/// The positions themselves, and those of a line that was lost.
Stops with_absent_stops(Stops stops) {
  Stops all = on_even_steps(stops, 1e-3).value_or(Stops());
  if (all.size() <= stops.size()) return stops;
  for (const double stop : stops) *std::ranges::lower_bound(all, stop - (all[1] - all[0]) / 2) = stop;
  return all;
}

/// Whether none has many more frames than is usual, as one would that had two lines of the scan in it.
bool hold_one_line_each(const std::vector<std::span<const double>>& clusters) {
  std::vector<std::size_t> sizes(clusters.size());
  std::ranges::transform(clusters, sizes.begin(), &std::span<const double>::size);
  std::ranges::sort(sizes);
  return 2 * sizes.back() < 3 * sizes[(sizes.size() - 1) / 2];
}

/// The middles of groups that lie far apart for their widths, as a motor's read-back does in a step scan.
Stops grouped_stops(std::span<const double> sorted, std::size_t distinct) {
  double widest_gap = 0;
  for (std::size_t index = 1; index < sorted.size(); ++index) {
    widest_gap = std::max(widest_gap, sorted[index] - sorted[index - 1]);
  }
  Stops best;
  double best_ratio = 2;
  for (int halvings = 1; halvings < 10; ++halvings) {
    const auto clusters = clusters_of(sorted, std::ldexp(widest_gap, -halvings));
    if (clusters.size() >= distinct) break;
    // Where few positions are joined, they are either an encoder's last digit within a line, or lines that lie close.
    if (3 * clusters.size() > 2 * distinct && !hold_one_line_each(clusters)) continue;
    double width = 0;
    double gap = widest_gap;
    for (std::size_t index = 0; index < clusters.size(); ++index) {
      width = std::max(width, clusters[index].back() - clusters[index].front());
      if (index > 0) gap = std::min(gap, clusters[index].front() - clusters[index - 1].back());
    }
    if (gap <= best_ratio * width) continue;
    best_ratio = gap / width;
    best = medians_of(clusters);
  }
  return on_even_steps(best, 0.2).value_or(best);
}

/// Even steps about which the positions jitter so much that their groups touch: the lowest line of their spectrum.
Stops periodic_stops(std::span<const double> sorted) {
  constexpr double turn = 2 * std::numbers::pi;
  constexpr double tries_a_cycle = 8;
  const double extent = sorted.back() - sorted.front();
  const std::size_t count = std::min<std::size_t>(sorted.size(), 1024);
  std::vector<std::complex<double>> turns;
  for (std::size_t index = 0; index < count; ++index) {
    // Steps of the golden ratio never fall in with a line's length.
    const double part = std::fmod(static_cast<double>(index) * std::numbers::phi, 1.0);
    const auto chosen = static_cast<std::size_t>(part * static_cast<double>(sorted.size()));
    const double position = sorted[count == sorted.size() ? index : chosen];
    turns.push_back(std::polar(1.0, turn * (position - sorted.front()) / extent / tries_a_cycle));
  }
  const auto frames = static_cast<double>(sorted.size());
  const auto tries = static_cast<std::size_t>(tries_a_cycle * std::min({frames / 2, 32 * std::sqrt(frames), 4096.0}));
  const double sure = std::max(0.35, std::sqrt(12 / static_cast<double>(count)));
  std::vector<std::complex<double>> phases(count, 1);
  bool has_dipped = false;
  std::complex<double> best;
  double cycles = 0;
  for (std::size_t attempt = 1; attempt <= tries; ++attempt) {
    std::complex<double> mean;
    for (std::size_t index = 0; index < count; ++index) mean += phases[index] *= turns[index];
    mean /= static_cast<double>(count);
    if (cycles > 0 && std::abs(mean) < std::abs(best)) break;
    has_dipped = has_dipped || std::abs(mean) < sure / 2;
    if (!has_dipped || std::abs(mean) < sure || static_cast<double>(attempt) < 2 * tries_a_cycle) continue;
    best = mean;
    cycles = static_cast<double>(attempt) / tries_a_cycle;
  }
  if (cycles == 0) return {};
  const double step = extent / cycles;
  const double origin = sorted.front() + step * std::arg(best) / turn;
  // The middle of the outermost lines, so that one far read-back adds no line.
  const auto half_line = static_cast<std::size_t>(frames / (cycles + 1) / 4);
  const double first = std::round((sorted[half_line] - origin) / step);
  const double last = std::round((sorted[sorted.size() - 1 - half_line] - origin) / step);
  return ScanAxis::even({origin + first * step, origin + last * step}, static_cast<std::size_t>(last - first) + 1)
      .centres;
}

/// What is known of one motor while its axis is chosen.
struct MotorPath {
  MotorPath(std::span<const Position> positions, std::size_t motor) {
    for (const Position& position : positions) sorted.push_back(position[motor]);
    std::ranges::sort(sorted);
    // A position that was reached by adding steps misses itself by a rounding error.
    distinct = medians_of(clusters_of(sorted, 1e-9 * (sorted.back() - sorted.front())));
  }

  /// Empty if it moves without stopping.
  [[nodiscard]] Stops stops() const {
    if (Stops groups = grouped_stops(sorted, distinct.size()); !groups.empty()) return groups;
    const bool repeats = 2 * distinct.size() <= sorted.size() && distinct.size() * distinct.size() <= 4 * sorted.size();
    return repeats || distinct.size() == 1 ? with_absent_stops(distinct) : periodic_stops(sorted);
  }

  /// Equal cells that just hold all positions.
  [[nodiscard]] ScanAxis divided(double cells) const {
    const double whole = std::max(std::floor(cells), 1.0);
    const double half = (sorted.back() - sorted.front()) / whole / 2;
    return ScanAxis::even({sorted.front() + half, sorted.back() - half}, static_cast<std::size_t>(whole));
  }

  std::vector<double> sorted;
  Stops distinct;
};

std::size_t filled_cells(const ScanGrid& grid, std::span<const Position> positions) {
  std::vector<bool> is_filled(grid.cells());
  for (const Position& position : positions) is_filled[grid.cell_of(position).value_or(0)] = true;
  return static_cast<std::size_t>(std::ranges::count(is_filled, true));
}

/// The empty cells that lie between filled ones of their row, for each filled cell.
double share_of_holes(const ScanGrid& grid, std::span<const Position> positions) {
  if (grid.cells() > most_map_cells) return 1;
  std::vector<bool> is_filled(grid.cells());
  for (const Position& position : positions) is_filled[grid.cell_of(position).value_or(0)] = true;
  std::size_t filled = 0;
  std::size_t holes = 0;
  for (std::size_t row = 0; row < grid.cells(); row += grid.axes[0].size()) {
    std::optional<std::size_t> before;
    for (std::size_t cell = row; cell < row + grid.axes[0].size(); ++cell) {
      if (!is_filled[cell]) continue;
      ++filled;
      if (before) holes += cell - *before - 1;
      before = cell;
    }
  }
  return static_cast<double>(holes) / static_cast<double>(filled);
}

ScanGrid grid_of_one_motor(const MotorPath& path, const MotorPath& still) {
  Stops stops = grouped_stops(path.sorted, path.distinct.size());
  // Groups that are not evenly spaced are rather the regions of a scan.
  if (!on_even_steps(stops, 1e-3) || stops.size() < 4) stops = with_absent_stops(path.distinct);
  const ScanAxis axis = stops.size() > most_map_cells ? path.divided(most_map_cells) : ScanAxis{stops};
  return {{axis, ScanAxis{still.distinct}}};
}

/// For motors that return to the same numbers in every line. Nothing if they only seem to.
std::optional<ScanGrid> grid_of_exact_stops(const std::array<MotorPath, 2>& paths,
                                            std::span<const Position> positions) {
  ScanGrid own{{ScanAxis{with_absent_stops(paths[0].distinct)}, ScanAxis{with_absent_stops(paths[1].distinct)}}};
  std::vector<Position> points(positions.begin(), positions.end());
  std::ranges::sort(points);
  const auto different = static_cast<std::size_t>(std::ranges::unique(points).begin() - points.begin());
  // A read-back that changes within a line must not make two of it.
  ScanGrid grouped = own;
  for (std::size_t motor = 0; motor < 2; ++motor) {
    const Stops groups = grouped_stops(paths[motor].sorted, paths[motor].distinct.size());
    if (!groups.empty()) grouped.axes[motor].centres = groups;
  }
  if (grouped.cells() < own.cells() && filled_cells(grouped, positions) == different) return grouped;
  // Two lines of a fly scan, or an encoder's last digit in many frames, would also fill most cells.
  if (own.cells() <= 4 * different && share_of_holes(own, positions) < 0.4) return own;
  return std::nullopt;
}

ScanGrid grid_of_positions(std::span<const Position> positions) {
  const std::array paths{MotorPath(positions, 0), MotorPath(positions, 1)};
  if (paths[1].distinct.size() == 1) return grid_of_one_motor(paths[0], paths[1]);
  if (paths[0].distinct.size() == 1) {
    ScanGrid turned = grid_of_one_motor(paths[1], paths[0]);
    std::swap(turned.axes[0], turned.axes[1]);
    return turned;
  }
  const auto is_mostly_filled = [&](std::size_t cells) { return cells <= 2 * positions.size() - 1; };
  if (is_mostly_filled(paths[0].distinct.size() * paths[1].distinct.size())) {
    if (std::optional<ScanGrid> own = grid_of_exact_stops(paths, positions)) return std::move(*own);
  }

  ScanGrid grid{{ScanAxis{paths[0].stops()}, ScanAxis{paths[1].stops()}}};
  if (grid.cells() > 0) {
    if (grid.cells() <= std::min(3 * positions.size(), most_map_cells) && share_of_holes(grid, positions) < 0.4) {
      return grid;
    }
    grid.axes[grid.axes[0].size() >= grid.axes[1].size() ? 0 : 1].centres.clear();
  }
  // Where a motor does not stop, the finest cells that leave next to no holes.
  const std::array flies{grid.axes[0].size() == 0, grid.axes[1].size() == 0};
  const bool both_fly = flies[0] && flies[1];
  const auto frames = static_cast<double>(positions.size());
  double cells = both_fly ? std::sqrt(frames) : frames / static_cast<double>(grid.axes[flies[0] ? 1 : 0].size());
  while (true) {
    for (std::size_t motor = 0; motor < 2; ++motor) {
      if (flies[motor]) grid.axes[motor] = paths[motor].divided(cells);
    }
    if (cells < 2 || share_of_holes(grid, positions) <= 0.01) return grid;
    cells *= 0.9;
  }
}

}  // namespace

ScanAxis ScanAxis::even(Range ends, std::size_t cells) {
  if (cells == 1 || ends.low == ends.high) return {{std::midpoint(ends.low, ends.high)}};
  ScanAxis axis;
  for (std::size_t cell = 0; cell < cells; ++cell) {
    axis.centres.push_back(std::lerp(ends.low, ends.high, static_cast<double>(cell) / static_cast<double>(cells - 1)));
  }
  return axis;
}

std::optional<std::size_t> ScanAxis::cell_of(double position) const {
  if (position < reach.low || position > reach.high) return std::nullopt;
  auto nearest = std::lower_bound(centres.begin(), centres.end() - 1, position);
  if (nearest != centres.begin() && position - nearest[-1] < *nearest - position) --nearest;
  return nearest - centres.begin();
}

std::optional<std::size_t> ScanGrid::cell_of(const Position& position) const {
  const std::optional<std::size_t> column = axes[0].cell_of(position[0]);
  const std::optional<std::size_t> row = axes[1].cell_of(position[1]);
  if (!column || !row) return std::nullopt;
  return *row * axes[0].size() + *column;
}

ScanGrid find_grid(std::span<const Position> positions, const std::array<AxisWish, 2>& wishes) {
  const auto is_near = [](double position, const std::optional<Range>& ends) {
    return !ends || std::abs(position - std::midpoint(ends->low, ends->high)) <= 0.52 * (ends->high - ends->low);
  };
  std::vector<Position> near;
  std::ranges::copy_if(positions, std::back_inserter(near), [&](const Position& position) {
    return is_near(position[0], wishes[0].ends) && is_near(position[1], wishes[1].ends);
  });
  if (near.empty()) near.emplace_back();
  ScanGrid grid = grid_of_positions(near);
  for (std::size_t motor = 0; motor < 2; ++motor) {
    const auto& [wished_cells, wished_ends] = wishes[motor];
    ScanAxis& axis = grid.axes[motor];
    const std::size_t most = most_map_cells / wishes[1 - motor].cells.value_or(grid.axes[1 - motor].size());
    if (!wished_cells && !wished_ends && axis.size() <= most) continue;
    const Range found{axis.centres.front(), axis.centres.back()};
    const Range ends = wished_ends.value_or(found);
    const double growth = axis.size() == 1 ? 0 : (ends.high - ends.low) / (found.high - found.low);
    // The start of a scan can make its steps seem very fine.
    const double steps = std::clamp(std::round(growth * static_cast<double>(axis.size() - 1)), 1.0, 1e6);
    axis = ScanAxis::even(
        ends, wished_cells.value_or(std::min(static_cast<std::size_t>(steps) + 1, std::max<std::size_t>(most, 1))));
    if (!wished_ends) continue;
    const double half = axis.size() == 1 ? 0 : (axis.centres[1] - axis.centres[0]) / 2;
    axis.reach = {ends.low - half, ends.high + half};
  }
  return grid;
}

}  // namespace ringstream::mapping
