#include "server/series/stride_watch.hpp"

namespace ringstream {
namespace {

constexpr std::size_t convincing_rounds = 24;

}  // namespace

void StrideWatch::begin_series(bool has_start, std::optional<std::uint64_t> expected) {
  recent_.clear();
  has_start_ = has_start;
  expected_ = expected.value_or(0);
  frames_ = 0;
}

void StrideWatch::end_series(bool has_end) {
  const bool whole = has_start_ && frames_ >= expected_ && has_end;
  whole_ = whole ? whole_ + 1 : 0;
  if (whole || frames_ > 2 * links_) {
    torn_ = without_start_or_end_ = 0;
  } else {
    ++torn_;
    without_start_or_end_ += has_start_ && has_end ? 0 : 1;
  }
  if (torn_ >= convincing_rounds && 3 * without_start_or_end_ >= torn_) tears_series_ = true;
  if (whole_ >= convincing_rounds) tears_series_ = false;
}

void StrideWatch::note(std::uint64_t number) {
  ++frames_;
  recent_.push_back(number);
  if (recent_.size() <= links_) return;
  const std::uint64_t stride = number - recent_.front();
  recent_.pop_front();
  repeats_ = stride == stride_ ? repeats_ + 1 : 1;
  stride_ = stride;
  if (repeats_ < convincing_rounds * links_) return;
  shared_among_ = stride > links_ ? std::optional(stride) : std::nullopt;
  if (!shared_among_) tears_series_ = false;
}

}  // namespace ringstream
