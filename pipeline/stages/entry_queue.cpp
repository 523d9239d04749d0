#include "pipeline/stages/entry_queue.hpp"

#include <algorithm>
#include <thread>

namespace ringstream::stages {
namespace {

constexpr std::size_t largest_reserve = std::size_t{256} << 20U;
/// A shutdown must end each of them, at over 100 microseconds apiece.
constexpr std::size_t most_waiting_series = 10'000;
/// With less, the batches' fixed costs take enough of the machine to slow four links of sparse frames by a tenth.
constexpr std::size_t bytes_worth_a_worker = std::size_t{16} << 20U;
constexpr std::size_t frames_worth_a_worker = 64;
/// Where frames are further apart, a wake-up is too small a part of their time to be worth a core.
constexpr std::chrono::milliseconds longest_gap_awake{4};

std::size_t known_lost_bytes(const LostRun& run) {
  constexpr std::size_t value_bytes = 96;
  std::size_t bytes = 0;
  for (const auto& [info, arrival] : run.known) {
    bytes += 2 * sizeof(UnreducedFrame) + info.values.size() * value_bytes;
    if (arrival) bytes += arrival->user_data_json.size();
  }
  return bytes;
}

std::size_t other_entry_bytes(const Entry& entry) {
  std::size_t bytes = sizeof entry;
  if (const auto* lost = std::get_if<LostRun>(&entry)) bytes += known_lost_bytes(*lost);
  if (const auto* start = std::get_if<SeriesStart>(&entry)) {
    bytes += start->header->held_bytes();
    bytes = std::max(bytes, largest_reserve / most_waiting_series);
  }
  return bytes;
}

bool stored_alike(const Frame& left, const Frame& right) {
  return std::ranges::equal(left.channels, right.channels, [](const ChannelImage& one, const ChannelImage& other) {
    return one.format == other.format && one.channel == other.channel;
  });
}

}  // namespace

EntryQueue::EntryQueue(std::size_t capacity, Overload overload, std::size_t workers, std::size_t memory)
    : capacity_(capacity), reserve_(std::min(largest_reserve, memory / 16)), overload_(overload), workers_(workers) {}

std::size_t EntryQueue::worthwhile_batches() const {
  return std::max(waiting_bytes_ / bytes_worth_a_worker, waiting_frames_ / frames_worth_a_worker);
}

bool EntryQueue::turn_is_due() const {
  if (turn_taken_ || entries_.empty()) return false;
  const bool only_frames = entries_.size() == waiting_frames_;
  return busy_workers_ == 0 || !only_frames || closed_ || worthwhile_batches() > 0;
}

void EntryQueue::wake_a_worker_if_due(std::unique_lock<std::mutex> lock) {
  const bool due = turn_is_due() && !looking_out_;
  lock.unlock();
  if (due) filled_.notify_one();
}

void EntryQueue::await_frames_awake() {
  const std::scoped_lock lock(mutex_);
  awaits_awake_ = true;
}

void EntryQueue::look_out(std::unique_lock<std::mutex>& lock) {
  const Clock::time_point until = awake_until_;
  if (looking_out_ || busy_workers_ > 0 || !entries_.empty() || Clock::now() >= until) return;
  const std::uint64_t seen = pushed_;
  looking_out_ = true;
  lock.unlock();
  while (pushed_ == seen && Clock::now() < until) std::this_thread::yield();
  // To wait for the lock would be to fall asleep after all.
  while (!lock.try_lock()) std::this_thread::yield();
  looking_out_ = false;
}

bool EntryQueue::push_frame(Frame&& frame) {
  const std::size_t bytes = frame.held_bytes();
  std::unique_lock lock(mutex_);
  const auto fits = [&] { return held_frames_ == 0 || frame_bytes_ + bytes <= capacity_; };
  if (overload_ == Overload::shed && !fits()) return false;
  freed_.wait(lock, fits);
  entries_.emplace_back(std::move(frame));
  ++pushed_;
  ++waiting_frames_;
  ++held_frames_;
  waiting_bytes_ += bytes;
  frame_bytes_ += bytes;
  if (awaits_awake_) {
    const Clock::time_point now = Clock::now();
    if (now < std::exchange(last_frame_, now) + longest_gap_awake) awake_until_ = now + longest_gap_awake;
  }
  wake_a_worker_if_due(std::move(lock));
  return true;
}

bool EntryQueue::merge_into_last(const Entry& entry) {
  const auto* lost = std::get_if<LostRun>(&entry);
  auto* last = entries_.empty() ? nullptr : std::get_if<LostRun>(&entries_.back());
  if (lost == nullptr || last == nullptr || lost->unplaced != last->unplaced) return false;
  const bool continues =
      lost->unplaced || (last->first.number + last->count == lost->first.number &&
                         last->first.kind == lost->first.kind && last->first.reason == lost->first.reason);
  if (!continues) return false;
  last->count += lost->count;
  last->known.insert(last->known.end(), lost->known.begin(), lost->known.end());
  other_bytes_ += known_lost_bytes(*lost);
  return true;
}

void EntryQueue::push_event(Entry entry) {
  std::unique_lock lock(mutex_);
  // The values of lost frames are not worth holding back a source for.
  if (auto* lost = std::get_if<LostRun>(&entry); lost != nullptr && other_bytes_ > reserve_ / 2) lost->known.clear();
  if (merge_into_last(entry)) return;
  freed_.wait(lock, [this] { return other_bytes_ < reserve_; });
  other_bytes_ += other_entry_bytes(entry);
  entries_.push_back(std::move(entry));
  ++pushed_;
  wake_a_worker_if_due(std::move(lock));
}

std::uint64_t EntryQueue::pushed() const { return pushed_; }

bool EntryQueue::begin_turn() {
  std::unique_lock lock(mutex_);
  look_out(lock);
  filled_.wait(lock, [this] { return turn_is_due() || (closed_ && entries_.empty()); });
  if (entries_.empty()) {
    filled_.notify_all();
    return false;
  }
  turn_taken_ = true;
  return true;
}

void EntryQueue::end_turn() {
  std::unique_lock lock(mutex_);
  turn_taken_ = false;
  wake_a_worker_if_due(std::move(lock));
}

EntryQueue::WorkerShare EntryQueue::take(std::size_t most) {
  const std::scoped_lock lock(mutex_);
  WorkerShare taken{.overdue = drop_from_ && Clock::now() >= *drop_from_};
  if (!std::holds_alternative<Frame>(entries_.front())) {
    other_bytes_ -= other_entry_bytes(entries_.front());
    taken.event = std::move(entries_.front());
    entries_.pop_front();
    freed_.notify_all();
    return taken;
  }
  const std::size_t shares = std::clamp<std::size_t>(worthwhile_batches(), 1, workers_ - busy_workers_);
  // Frames that are only counted need no plan, and without one `most` is 1.
  constexpr std::size_t most_dropped = 1024;
  const std::size_t wanted = std::min(taken.overdue ? most_dropped : most, (waiting_frames_ + shares - 1) / shares);
  taken.frames.reserve(wanted);
  while (taken.frames.size() < wanted) {
    auto* frame = std::get_if<Frame>(&entries_.front());
    if (frame == nullptr || (!taken.frames.empty() && !stored_alike(taken.frames.front(), *frame))) break;
    taken.frame_bytes += frame->held_bytes();
    taken.frames.push_back(std::move(*frame));
    entries_.pop_front();
  }
  waiting_frames_ -= taken.frames.size();
  waiting_bytes_ -= taken.frame_bytes;
  ++busy_workers_;
  return taken;
}

void EntryQueue::put_back(WorkerShare& taken, std::size_t kept) {
  const std::scoped_lock lock(mutex_);
  for (; taken.frames.size() > kept; taken.frames.pop_back()) {
    const std::size_t bytes = taken.frames.back().held_bytes();
    taken.frame_bytes -= bytes;
    waiting_bytes_ += bytes;
    ++waiting_frames_;
    entries_.emplace_front(std::move(taken.frames.back()));
  }
}

bool EntryQueue::release(std::size_t frames, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  --busy_workers_;
  held_frames_ -= frames;
  frame_bytes_ -= bytes;
  const bool at_leisure = entries_.empty() && workers_ > 1;
  lock.unlock();
  freed_.notify_all();
  return at_leisure;
}

void EntryQueue::drop_from(Clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  drop_from_ = deadline;
}

void EntryQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  filled_.notify_all();
}

PipelineState EntryQueue::state() const {
  const std::scoped_lock lock(mutex_);
  PipelineState state{.buffered_frames = held_frames_, .buffered_bytes = frame_bytes_};
  if (waiting_frames_ > 0) {
    const auto is_frame = [](const Entry& entry) { return std::holds_alternative<Frame>(entry); };
    state.longest_wait = Clock::now() - std::get<Frame>(*std::ranges::find_if(entries_, is_frame)).arrival.time;
  }
  return state;
}

}  // namespace ringstream::stages
