#include "products/fitting/peak_track.hpp"

#include <algorithm>

namespace ringstream::fitting {

PeakTrack::PeakTrack(std::size_t peaks, std::span<const double> centres) : columns_(peaks) {
  for (std::size_t index = 0; index < centres.size(); ++index) {
    columns_[index] = {.peak = {.centre = centres[index], .eta = 0.3}, .expected = true};
  }
}

void PeakTrack::expect(std::vector<PseudoVoigt>& peaks) const {
  peaks.clear();
  for (const Column& column : columns_) {
    if (column.expected) peaks.push_back(column.peak);
  }
}

bool PeakTrack::falls_short(const PeakFit& fit) const {
  const auto expected = static_cast<std::size_t>(std::ranges::count(columns_, true, &Column::expected));
  return fit.found() < expected || fit.chi2 > 3 * chi2_;
}

void PeakTrack::assign(const PeakFit& fit, std::span<FittedPeak> columns) const {
  const std::size_t count = fit.peaks.size();
  std::ranges::fill(columns, FittedPeak{.status = fit.of_others});
  if (fit.found() == columns.size()) {
    std::ranges::copy(fit.peaks, columns.begin());
    return;
  }
  // Both keep their order, and the distances add up to the least. `cost` is of so many peaks in so many columns.
  // A failed peak may be a hot pixel or the flank of a ring outside, so it gives way to those that were found.
  constexpr double leaving_out = 0.01;
  const auto has_failed = [&](std::size_t peak) { return fit.peaks[peak - 1].status != PeakStatus::found; };
  const std::size_t stride = columns.size() + 1;
  std::vector<double> cost((count + 1) * stride, HUGE_VAL);
  std::fill_n(cost.begin(), stride, 0);
  const auto without = [&](std::size_t peak, std::size_t column) {
    return has_failed(peak) ? cost[(peak - 1) * stride + column] + leaving_out : HUGE_VAL;
  };
  for (std::size_t peak = 1; peak <= count; ++peak) {
    cost[peak * stride] = without(peak, 0);
    for (std::size_t column = 1; column < stride; ++column) {
      double distance = std::abs(columns_[column - 1].peak.centre - fit.peaks[peak - 1].value.centre);
      if (std::isnan(distance)) distance = 0.5;
      if (has_failed(peak)) distance = std::min(distance, 2.0) / 4 * leaving_out;
      const double taken = cost[(peak - 1) * stride + column - 1] + distance;
      cost[peak * stride + column] = std::min({cost[peak * stride + column - 1], without(peak, column), taken});
    }
  }
  for (std::size_t peak = count, column = columns.size(); peak > 0 && column > 0;) {
    const double least = cost[peak * stride + column];
    if (least >= cost[peak * stride + column - 1]) {
      --column;
    } else if (least >= without(peak, column)) {
      --peak;
    } else {
      columns[--column] = fit.peaks[--peak];
    }
  }
}

double PeakTrack::wanted_move(std::span<const FittedPeak> columns) const {
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
  double room_below = 0;
  double room_above = 0;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (columns[index].status != PeakStatus::found) continue;
    const double centre = columns[index].value.centre;
    const double home = std::isnan(columns_[index].home) ? centre : columns_[index].home;
    if (centre < lowest) room_below = 1 + home;
    if (centre > highest) room_above = 1 - home;
    lowest = std::min(lowest, centre);
    highest = std::max(highest, centre);
  }
  if (lowest > highest) return 0;
  // It moves when half of the room that the outer peak had is gone, and gives that back.
  const double even = 1 - (highest - lowest) / 2;
  room_below = std::min(room_below, even);
  room_above = std::min(room_above, even);
  double move = 0;
  if (1 + lowest < room_below / 2) move = 1 + lowest - room_below;
  if (1 - highest < room_above / 2) move = room_above - (1 - highest);
  return move;
}

void PeakTrack::move_by(double move) {
  shift_ += move;
  for (Column& column : columns_) column.peak.centre -= move;
}

bool PeakTrack::learn(std::span<const FittedPeak> columns, double chi2) {
  const auto differs = [](double now, double before, double sigma, double width) {
    return std::abs(now - before) > 0.1 * width + 4 * sigma;
  };
  bool changed = false;
  double drift = 0;
  double seen = 0;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const auto& [value, sigma, status] = columns[index];
    const Column& column = columns_[index];
    if (status != PeakStatus::found) continue;
    changed = changed || !column.expected || differs(value.centre, column.peak.centre, sigma.centre, value.width) ||
              column.peak.width == 0 || differs(value.width, column.peak.width, sigma.width, value.width) ||
              chi2 > 3 * chi2_ || chi2 < chi2_ / 3;
    if (std::isnan(column.home)) continue;
    drift += value.centre - column.peak.centre;
    ++seen;
  }
  if (!changed) return false;
  chi2_ = chi2;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    Column& column = columns_[index];
    column.expected = columns[index].status == PeakStatus::found;
    if (column.expected) {
      column.peak = columns[index].value;
      if (std::isnan(column.home)) column.home = column.peak.centre;
    } else if (seen > 0) {
      // One that is away has most likely gone with the others.
      column.peak.centre += drift / seen;
    }
  }
  return true;
}

}  // namespace ringstream::fitting
