#include "server/publish/publisher.hpp"

#include <algorithm>
#include <random>

#include "core/thread_name.hpp"
#include "http/instruments.hpp"
#include "pipeline/rows.hpp"
#include "protocol/topics.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {
namespace {

/// Batches go out in messages of about this size, or of one frame, because subscribers count their queues in messages.
constexpr std::size_t rows_bytes_in_message = std::size_t{64} << 10U;

std::string random_instance() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

/// The newest frame must not keep the engine's pooled memory.
Patterns with_own_rows(Patterns patterns) {
  for (Array& array : patterns.arrays) {
    if (array.per_frame()) array.data = Buffer::copy_of<std::byte>(array.data.bytes());
  }
  return patterns;
}

}  // namespace

Publisher::Publisher(ServiceSettings settings, Metrics& metrics)
    : settings_(std::move(settings)),
      metrics_(metrics),
      instance_(random_instance()),
      lossless_consumers_(add_gauge(metrics.registry(), "lossless_consumers", "Connections to the lossless output")),
      lossless_backlog_(add_gauge(metrics.registry(), "lossless_backlog_bytes",
                                  "Memory held by what the lossless consumer has yet to take")),
      lossless_waiting_(add_counter(metrics.registry(), "lossless_wait_seconds_total",
                                    "Time for which the lossless consumer held back the service")) {}

void Publisher::open(std::function<Status()> status) {
  const std::scoped_lock lock(mutex_);
  socket_.emplace(settings_.publish, settings_.subscriber_buffer_bytes);
  endpoint_ = socket_->endpoint();
  if (settings_.lossless) {
    lossless_.emplace(*settings_.lossless, settings_.lossless_buffer_bytes);
    log::info("the lossless output is on {}", lossless_->endpoint());
  }
  clock_ = std::jthread([this, status = std::move(status)](const std::stop_token& stop) { run_clock(stop, status); });
}

void Publisher::stop_waiting_at(Clock::time_point time) {
  if (lossless_) lossless_->stop_waiting_at(time);
}

void Publisher::wait_for_lossless_consumer() {
  if (lossless_) lossless_->wait_for_room();
}

void Publisher::close() {
  clock_ = {};
  // Both wait, so they do it side by side.
  const std::jthread closing_lossless([this] {
    if (lossless_) lossless_->close(Clock::now() + std::chrono::seconds(2));
  });
  const std::scoped_lock lock(mutex_);
  socket_.reset();
}

template <typename Body>
void Publisher::send(std::string_view topic, Body body) {
  if (!socket_) return;
  PublishedMessage message{.topic = std::string(topic), .instance = instance_, .body = std::move(body)};
  message.seq = ++last_seq_[message.topic];
  const std::vector<Buffer> parts = encode_published(message);
  metrics_.message_published(socket_->send(parts));
  if (!lossless_ || is_live_topic(topic)) return;
  if (topic == status_topic) {
    lossless_->send_status(std::move(message));
  } else {
    lossless_->send(parts);
  }
}

void Publisher::begin(const SeriesStart& start) {
  wait_for_lossless_consumer();
  const std::scoped_lock lock(mutex_);
  ++series_changes_;
  send(series_start_topic, start);
}

void Publisher::use_request(const ReductionRequest& request) {
  const std::scoped_lock lock(mutex_);
  requested_names_.emplace();
  for (const Reduction& reduction : request.reductions) requested_names_->insert(reduction.name);
}

void Publisher::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t /*config*/) {
  const std::scoped_lock lock(mutex_);
  delivered_names_.clear();
  per_frame_names_.clear();
  for (const OutputDescription& output : recipe->outputs()) {
    delivered_names_.insert(output.name);
    if (output.row_per_frame) per_frame_names_.insert(output.name);
  }
}

void Publisher::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& output : patterns) publish_rows(output);
  if (patterns.empty()) return;
  // Only once their successors are there, so that a reduction that goes on is never without a result.
  const auto outdated = [&](const auto& entry) {
    return entry.second.patterns.config != patterns.front().config && !per_frame_names_.contains(entry.first);
  };
  const std::scoped_lock lock(mutex_);
  if (std::ranges::none_of(newest_, outdated)) return;
  send_live(Clock::time_point::max());
  std::erase_if(newest_, outdated);
}

void Publisher::publish_rows(const Patterns& patterns) {
  const bool has_rows = std::ranges::any_of(patterns.arrays, &Array::per_frame);
  const std::size_t rows = has_rows ? row_count(patterns) : 1;
  const std::size_t step =
      std::max<std::size_t>(1, rows_bytes_in_message / std::max<std::size_t>(1, row_bytes(patterns)));
  const std::string topic = pattern_topic(patterns.name);
  for (std::size_t first = 0; first < rows; first += step) {
    const std::size_t count = std::min(step, rows - first);
    Patterns part = slice_rows(patterns, first, count);
    std::optional<Patterns> last_row;
    if (first + count == rows) last_row = with_own_rows(slice_rows(part, count - 1, 1));

    wait_for_lossless_consumer();
    const std::scoped_lock lock(mutex_);
    send(topic, std::move(part));
    if (!last_row) continue;
    Newest& newest = newest_[patterns.name];
    newest.patterns = std::move(*last_row);
    newest.of_operator = !delivered_names_.contains(patterns.name);
    const bool was_waiting = std::exchange(newest.unsent, true);
    send_live(Clock::now());
    if (newest.unsent && !was_waiting) {
      clock_outdated_ = true;
      live_waiting_.notify_one();
    }
  }
}

Publisher::Clock::time_point Publisher::send_live(Clock::time_point due_by) {
  auto next_turn = Clock::time_point::max();
  for (auto& [name, newest] : newest_) {
    if (!newest.unsent) continue;
    if (newest.next_turn > due_by) {
      next_turn = std::min(next_turn, newest.next_turn);
      continue;
    }
    newest.unsent = false;
    newest.next_turn = Clock::now() + settings_.live_interval;
    send(live_topic(name), newest.patterns);
  }
  return next_turn;
}

void Publisher::end(SeriesEnd& end) {
  const std::scoped_lock lock(mutex_);
  ++series_changes_;
  last_end_ = end;
  send_live(Clock::time_point::max());
  send(series_end_topic, end);
}

void Publisher::send_status(const std::function<Status()>& ask) {
  std::unique_lock lock(mutex_);
  Status status;
  // What was true before a series started or ended must not go out after the message that says so.
  for (int tries = 0; tries < 3; ++tries) {
    const std::uint64_t changes_before = series_changes_;
    lock.unlock();
    status = ask();
    lock.lock();
    if (series_changes_ == changes_before) break;
  }
  // Under one lock with the sending, so that a subscriber has been sent exactly what `topics` names.
  status.topics = last_seq_;
  status.last_end = last_end_;
  if (socket_) metrics_.subscribers_counted(socket_->subscribers());
  if (lossless_) {
    lossless_consumers_.Set(static_cast<double>(lossless_->consumers()));
    lossless_backlog_.Set(static_cast<double>(lossless_->held_bytes()));
    lossless_waiting_.Increment(lossless_->take_seconds_waited());
  }
  send(status_topic, std::move(status));
}

void Publisher::run_clock(const std::stop_token& stop, const std::function<Status()>& status) {
  name_this_thread("publish");
  // By then subscribers that were waiting for the service have reconnected.
  auto next_status = Clock::now() + std::chrono::milliseconds(250);
  while (!stop.stop_requested()) {
    try {
      if (const auto now = Clock::now(); now >= next_status) {
        next_status += (1 + (now - next_status) / std::chrono::seconds(1)) * std::chrono::seconds(1);
        send_status(status);
      }
      std::unique_lock lock(mutex_);
      clock_outdated_ = false;
      const auto wake = std::min(next_status, send_live(Clock::now()));
      live_waiting_.wait_until(lock, stop, wake, [this] { return clock_outdated_; });
    } catch (const std::exception& error) {
      error_log_.write(log::Level::error, error.what());
    }
  }
}

std::string Publisher::endpoint() const {
  const std::scoped_lock lock(mutex_);
  return endpoint_;
}

std::size_t Publisher::backlog_bytes() const {
  const std::scoped_lock lock(mutex_);
  return socket_ ? socket_->backlog_bytes() : 0;
}

std::size_t Publisher::subscribers() const {
  const std::scoped_lock lock(mutex_);
  return socket_ ? socket_->subscribers() : 0;
}

Status Publisher::with_history(Status status) const {
  const std::scoped_lock lock(mutex_);
  status.topics = last_seq_;
  status.last_end = last_end_;
  return status;
}

bool Publisher::is_turned_on(const Newest& newest) const {
  return newest.of_operator || !requested_names_ || requested_names_->contains(newest.patterns.name);
}

std::optional<Patterns> Publisher::latest(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = newest_.find(name);
  if (found == newest_.end() || !is_turned_on(found->second)) return std::nullopt;
  return found->second.patterns;
}

std::vector<std::string> Publisher::latest_names() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(newest_.size());
  for (const auto& [name, newest] : newest_) {
    if (is_turned_on(newest)) names.push_back(name);
  }
  return names;
}

}  // namespace ringstream
