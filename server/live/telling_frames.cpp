#include "server/live/telling_frames.hpp"

#include <algorithm>
#include <cmath>

namespace ringstream::live {
namespace {

/// Finds the frame whose value lies furthest beyond those of two other rows.
class SurpriseSearch {
 public:
  SurpriseSearch(std::uint64_t first, std::uint64_t last) : first_(first), last_(last) {}

  /// Passes over NaN.
  void offer(std::uint64_t frame, double excess, double scatter) {
    // What never varies has no scatter to measure by: a flag, or a bin that hardly ever has a count.
    constexpr double unmeasured = 2;
    if (frame < first_ || frame > last_ || !std::isfinite(excess)) return;
    const double surprise = scatter > 0 ? excess / scatter : excess > 0 ? unmeasured : 0;
    if (surprise > best_.surprise) best_ = {frame, surprise};
  }

  void add_to(std::vector<TellingFrame>& found) const {
    if (!std::isinf(best_.surprise)) found.push_back(best_);
  }

 private:
  std::uint64_t first_;
  std::uint64_t last_;
  TellingFrame best_;
};

void search_curves(const HistoryRow& row, const HistoryRow& before, const HistoryRow& after, SurpriseSearch search,
                   std::vector<TellingFrame>& found) {
  for (std::size_t column = 0; column < row.highest.values.size(); ++column) {
    const float high = std::max(before.highest.values[column], after.highest.values[column]);
    const float low = std::min(before.lowest.values[column], after.lowest.values[column]);
    const float scatter = std::max(before.highest.values[column] - before.lowest.values[column],
                                   after.highest.values[column] - after.lowest.values[column]);
    search.offer(row.frame + row.highest.offsets[column], row.highest.values[column] - high, scatter);
    search.offer(row.frame + row.lowest.offsets[column], low - row.lowest.values[column], scatter);
  }
  search.add_to(found);
}

void search_trends(const HistoryRow& row, const HistoryRow& before, const HistoryRow& after, SurpriseSearch search,
                   std::vector<TellingFrame>& found) {
  for (std::size_t trend = 0; trend < std::min({row.scalars.size(), before.scalars.size(), after.scalars.size()});
       ++trend) {
    const Spread& own = row.scalars[trend];
    const Spread& earlier = before.scalars[trend];
    const Spread& later = after.scalars[trend];
    const double scatter = std::max(earlier.maximum - earlier.minimum, later.maximum - later.minimum);
    search.offer(own.maximum_frame, own.maximum - std::max(earlier.maximum, later.maximum), scatter);
    search.offer(own.minimum_frame, std::min(earlier.minimum, later.minimum) - own.minimum, scatter);
  }
  search.add_to(found);
}

}  // namespace

void add_telling_frames(const History& history, std::uint64_t first, std::uint64_t last,
                        std::vector<TellingFrame>& found) {
  if (last < history.first) return;
  const auto row_of = [&](std::uint64_t frame) {
    return (std::max(frame, history.first) - history.first) / history.stride;
  };
  const auto row_at = [&](std::uint64_t index) {
    return index < history.rows.size() ? history.rows[index].get() : nullptr;
  };
  for (std::uint64_t index = row_of(first); index <= row_of(last) && index < history.rows.size(); ++index) {
    const HistoryRow* const row = row_at(index);
    if (row == nullptr) continue;
    // Not the next rows, which may hold the rest of the same event.
    const HistoryRow* before = index >= 2 ? row_at(index - 2) : nullptr;
    const HistoryRow* after = row_at(index + 2);
    if (before == nullptr) before = after != nullptr ? after : row;
    if (after == nullptr) after = before;
    search_curves(*row, *before, *after, {first, last}, found);
    search_trends(*row, *before, *after, {first, last}, found);
  }
}

}  // namespace ringstream::live
