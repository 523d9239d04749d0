#include "server/relay/writer_queue.hpp"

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
    give_up_rest();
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
  kinds_.erase(ticket);
  queue_.delivered(ticket);
}

void WriterQueue::consumer_came() {
  const std::scoped_lock lock(mutex_);
  writer_came_ = Clock::now();
  // The relay itself may have started within a series.
  if (!std::exchange(had_writer_, true) && *writer_came_ - made_ >= delay_) withhold_rest();
}

void WriterQueue::consumer_left() {
  const std::scoped_lock lock(mutex_);
  writer_came_.reset();
  withhold_rest();
}

void WriterQueue::withhold_rest() {
  const bool within_series = kinds_.empty() ? series_open_ : !is_start_entry(*kinds_.begin());
  if (!within_series) return;
  withholding_ = true;
  if (!series_open_ || std::ranges::any_of(kinds_, is_start_entry)) give_up_rest();
}

void WriterQueue::give_up_rest() {
  const auto next_start = std::ranges::find_if(kinds_, is_start_entry);
  const std::uint64_t end = next_start == kinds_.end() ? std::numeric_limits<std::uint64_t>::max() : next_start->first;
  kinds_.erase(kinds_.begin(), next_start);
  withholding_ = false;
  rescuer_.take(queue_.take_before(end));
}

}  // namespace ringstream
