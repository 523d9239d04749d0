#include "sources/series/frame_order.hpp"

#include <algorithm>

namespace ringstream {

std::optional<std::string_view> FrameOrder::objection(std::uint64_t number,
                                                      std::optional<std::uint64_t> expected) const {
  if (number < next_) return was_skipped(number) ? "late" : "duplicate";
  if (held_.contains(number)) return "duplicate";

  // Following one damaged number would make every later frame late. Headers can be wrong too, hence the allowance.
  constexpr std::uint64_t greatest_number = std::uint64_t{1} << 62U;
  const std::uint64_t longest_jump = expected ? 1000 : 1U << 24U;
  const std::uint64_t reached = holding() ? held_.rbegin()->first : next_;
  const bool wild = (first_ || holding()) && number >= expected.value_or(0) && number > reached + longest_jump;
  if (wild || number > greatest_number) return "out_of_range";
  return std::nullopt;
}

void FrameOrder::add(IncomingImage image, Time now) {
  const std::uint64_t number = image.frame.info.number;
  const auto above = held_.lower_bound(number);
  const std::uint64_t reached = above == held_.begin() ? next_ : std::prev(above)->first + 1;
  held_.emplace_hint(above, number, Held{std::move(image), now, number - reached});
}

bool FrameOrder::was_skipped(std::uint64_t number) const {
  const auto after = gaps_.upper_bound(number);
  return after != gaps_.begin() && number < std::prev(after)->second;
}

void FrameOrder::note_late(std::uint64_t number) {
  const auto gap = std::prev(gaps_.upper_bound(number));
  const std::uint64_t end = std::exchange(gap->second, number);
  if (gap->first == number) gaps_.erase(gap);
  if (number + 1 < end) gaps_.emplace(number + 1, end);
  if (number > *first_) --missing_;
}

std::optional<IncomingImage> FrameOrder::pop() {
  if (held_.empty() || held_.begin()->first != next_) return std::nullopt;
  auto node = held_.extract(held_.begin());
  last_step_ = first_ ? next_ - last_number_ : 0;
  last_number_ = next_;
  if (!first_) first_ = next_;
  ++next_;
  last_progress_ = std::max(last_progress_, node.mapped().since);
  return std::move(node.mapped().image);
}

std::uint64_t FrameOrder::skip_gap() {
  constexpr std::size_t gaps_kept = 1U << 16U;
  const std::uint64_t lowest = held_.begin()->first;
  const std::uint64_t skipped = first_ ? lowest - next_ : 0;
  if (lowest > next_) gaps_.emplace(next_, lowest);
  while (gaps_.size() > gaps_kept) gaps_.erase(gaps_.begin());
  next_ = lowest;
  missing_ += skipped;
  return skipped;
}

bool FrameOrder::holds_doubtful_number() const {
  constexpr std::uint64_t far = 16;
  return held_.size() == 1 && held_.begin()->second.distance > far && last_step_ <= far;
}

FrameOrder::Time FrameOrder::stuck_since() const { return std::max(last_progress_, held_.begin()->second.since); }

}  // namespace ringstream
