#include "relay/writer_queue.hpp"

#include <algorithm>
#include <limits>

namespace ringstream {
namespace {

bool is_start_entry(const std::pair<const std::uint64_t, StreamLabel::Kind>& entry) {
  return entry.second == StreamLabel::Kind::start;
}

}  // namespace

void WriterQueue::push(SharedMessage message, StreamLabel::Kind kind) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t ticket = queue_.push(std::move(message));
  if (kind != StreamLabel::Kind::other) {
    kinds_.emplace_hint(kinds_.end(), ticket, kind);
    series_open_ = kind != StreamLabel::Kind::end;
  }
  if (!withholding_) return;
  if (kind == StreamLabel::Kind::start || kind == StreamLabel::Kind::end) {
    give_up_before(kind == StreamLabel::Kind::start ? ticket : ticket + 1);
  } else if (writer_came_) {
    withholding_ = false;
  }
}

/// What waits for a disk takes room too, but a slow one must leave the writer some.
std::size_t WriterQueue::room() const {
  const std::size_t unsaved = rescuer_.counts().unsaved_bytes;
  return capacity_ - std::min(capacity_, unsaved - std::min(unsaved, capacity_ / 4));
}

bool WriterQueue::full() const {
  const std::scoped_lock lock(mutex_);
  // One more message tells whether the series goes on.
  if (withholding_ && writer_came_) return false;
  return queue_.counts().held_bytes >= room();
}

void WriterQueue::wait_for_room(Clock::time_point deadline) { queue_.wait_until_below(room(), deadline); }

bool WriterQueue::awaits_writer() const {
  const std::scoped_lock lock(mutex_);
  return queue_.counts().held > 0 && (!withholding_ || writer_came_.has_value());
}

std::optional<Supply::Loan> WriterQueue::lend() {
  const std::scoped_lock lock(mutex_);
  // The detector may be waiting for a trigger, which comes only once the writer has these frames.
  if (writer_came_ && Clock::now() - *writer_came_ >= delay_) withholding_ = false;
  return withholding_ ? std::nullopt : queue_.lend();
}

void WriterQueue::delivered(std::uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = kinds_.extract(ticket); entry && entry.mapped() == StreamLabel::Kind::start) ++starts_taken_;
  queue_.delivered(ticket);
}

void WriterQueue::consumer_came() {
  const std::scoped_lock lock(mutex_);
  writer_came_ = Clock::now();
  // The relay itself may have started within a series.
  if (!std::exchange(had_writer_, true) && *writer_came_ - made_ >= delay_) withhold_rest();
  constexpr std::size_t convincing_writers = 2;
  if (one_series_writers_ >= convincing_writers) withhold_earlier_series();
}

void WriterQueue::consumer_left() {
  const std::scoped_lock lock(mutex_);
  writer_came_.reset();
  if (starts_taken_ > 0) one_series_writers_ = starts_taken_ == 1 ? one_series_writers_ + 1 : 0;
  starts_taken_ = 0;
  withhold_rest();
}

void WriterQueue::withhold_rest() {
  const bool within_series = kinds_.empty() ? series_open_ : !is_start_entry(*kinds_.begin());
  if (!within_series) return;
  withholding_ = true;
  const auto next_start = std::ranges::find_if(kinds_, is_start_entry);
  if (next_start != kinds_.end()) {
    give_up_before(next_start->first);
  } else if (!series_open_) {
    give_up_before(std::numeric_limits<std::uint64_t>::max());
  }
}

void WriterQueue::withhold_earlier_series() {
  const auto newest_start = std::find_if(kinds_.rbegin(), kinds_.rend(), is_start_entry);
  if (newest_start == kinds_.rend()) return;
  give_up_before(newest_start->first);
  // The writer is either late for that one, or about to arm the detector.
  withholding_ = !series_open_;
}

void WriterQueue::give_up_before(std::uint64_t ticket) {
  kinds_.erase(kinds_.begin(), kinds_.lower_bound(ticket));
  withholding_ = false;
  rescuer_.take(queue_.take_before(ticket));
}

}  // namespace ringstream
