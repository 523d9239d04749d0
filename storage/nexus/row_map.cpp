#include "storage/nexus/row_map.hpp"

#include <algorithm>

namespace ringstream::nexus {

void RowMap::begin_series(std::uint64_t first_frame, std::optional<std::uint64_t> end_frame) {
  const Stretch first{.first_frame = first_frame, .first_row = rows()};
  stretches_.assign(1, first);
  gaps_.clear();
  end_frame_ = end_frame;
  allowance_ = gap_allowance;
}

std::optional<RowMap::Place> RowMap::place(std::uint64_t frame) {
  Stretch& current = stretches_.back();
  if (frame < current.first_frame) return std::nullopt;
  const std::uint64_t index = frame - current.first_frame;
  const std::uint64_t row = current.first_row + index;
  if (index < current.rows) return Place{.row = row, .vacant = take_from_gap(row)};

  const std::uint64_t gap = index - current.rows;
  const bool unannounced = end_frame_ && frame >= *end_frame_;
  if (gap > allowance_ || (unannounced && gap > unannounced_gap)) return std::nullopt;
  allowance_ = allowance_ - gap + gap_per_frame;
  remember_gap(row - gap, row);
  current.rows = index + 1;
  return Place{.row = row, .added = gap + 1};
}

void RowMap::restart(std::uint64_t frame) {
  const Stretch next{.first_frame = frame, .first_row = rows()};
  if (stretch().rows == 0) stretches_.pop_back();
  stretches_.push_back(next);
  if (stretches_.size() > remembered) stretches_.pop_front();
}

std::uint64_t RowMap::add_tail() {
  Stretch& current = stretches_.back();
  if (!end_frame_ || *end_frame_ < current.first_frame) return 0;
  const std::uint64_t announced = *end_frame_ - current.first_frame;
  const std::uint64_t tail = announced - std::min(announced, current.rows);
  if (tail > std::max(tail_allowance, current.rows)) return 0;
  current.rows += tail;
  return tail;
}

std::optional<std::uint64_t> RowMap::row_of(std::uint64_t frame) const {
  const auto found = std::find_if(stretches_.rbegin(), stretches_.rend(), [&](const Stretch& each) {
    return frame >= each.first_frame && frame - each.first_frame < each.rows;
  });
  if (found == stretches_.rend()) return std::nullopt;
  return found->first_row + (frame - found->first_frame);
}

bool RowMap::take_from_gap(std::uint64_t row) {
  auto gap = gaps_.upper_bound(row);
  if (gap == gaps_.begin()) return false;
  const auto [first, end] = *--gap;
  if (row >= end) return false;
  gaps_.erase(gap);
  remember_gap(first, row);
  remember_gap(row + 1, end);
  return true;
}

void RowMap::remember_gap(std::uint64_t first, std::uint64_t end) {
  if (first == end) return;
  gaps_.emplace(first, end);
  if (gaps_.size() > remembered) gaps_.erase(gaps_.begin());
}

}  // namespace ringstream::nexus
