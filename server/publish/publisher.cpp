#include "server/publish/publisher.hpp"

#include <algorithm>
#include <random>

#include "core/thread_name.hpp"
#include "products/rows.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"
#include "settings/values.hpp"

namespace ringstream {
namespace {

/// Batches go out in messages of about this size, or of one frame, because subscribers count their queues in messages.
constexpr std::size_t rows_bytes_in_message = std::size_t{64} << 10U;

std::string random_instance() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

LosslessOutput::LosslessOutput(const std::string& endpoint, std::size_t buffer_bytes)
    : queue_(buffer_bytes), server_({.endpoint = endpoint, .consumer = "lossless consumer"}, queue_) {}

void LosslessOutput::wait_for_room() {
  while (queue_.full()) {
    const auto began = Clock::now();
    if (began >= waiting_ends_.load()) return;
    const bool has_room = queue_.wait_for_room(began + std::chrono::milliseconds(100));
    seconds_waited_ += std::chrono::duration<double>(Clock::now() - began).count();
    if (has_room || began < next_complaint_.load()) continue;
    next_complaint_ = began + std::chrono::seconds(10);
    log::warning("the lossless consumer is {}, and holds back the service", consumers() == 0 ? "away" : "too slow");
  }
}

void LosslessOutput::send(std::span<const Buffer> parts) {
  queue_.push(copy_as_message(parts));
  server_.wake();
}

void LosslessOutput::send_status(PublishedMessage status) {
  if (consumers() == 0 || queue_.full()) return;
  status.seq = ++last_status_seq_;
  std::erase_if(std::get<Status>(status.body).topics,
                [](const auto& entry) { return is_live_topic(entry.first) || entry.first == status_topic; });
  send(encode_published(status));
}

void LosslessOutput::close(Clock::time_point deadline) {
  queue_.wait_until_delivered(deadline);
  server_.close();
  const auto left = std::ranges::count_if(
      queue_.waiting(), [](const SharedMessage& message) { return as_text(message->parts.front()) != status_topic; });
  if (left > 0) log::error("the lossless consumer has not taken the last {} messages, which are lost", left);
}

Publisher::Publisher(SettingsTable settings, prometheus::Registry& registry)
    : settings_(std::move(settings)),
      live_interval_(
          std::chrono::duration_cast<Clock::duration>(std::chrono::seconds(1) / settings_.get<double>("live_rate"))),
      instance_(random_instance()),
      published_(add_counter(registry, "published_messages_total", "Messages published, on all topics.")),
      published_bytes_(add_counter(registry, "published_bytes_total", "Bytes published, on all topics.")),
      subscribers_(add_gauge(registry, "subscribers", "Connections to the publishing socket.")),
      lossless_consumers_(add_gauge(registry, "lossless_consumers", "Connections to the lossless output")),
      lossless_backlog_(
          add_gauge(registry, "lossless_backlog_bytes", "Memory held by what the lossless consumer has yet to take")),
      lossless_waiting_(add_counter(registry, "lossless_wait_seconds_total",
                                    "Time for which the lossless consumer held back the service")) {}

void Publisher::open(std::function<Status()> status) {
  const std::scoped_lock lock(mutex_);
  socket_.emplace(bindable(settings_.get<std::string>("publish")),
                  settings_.get<std::size_t>("subscriber_buffer_size"));
  endpoint_ = socket_->endpoint();
  if (const auto endpoint = read_tcp_output(settings_, "lossless")) {
    lossless_.emplace(*endpoint, settings_.get<std::size_t>("lossless_buffer_size"));
    log::info("the lossless output is on {}", lossless_->endpoint());
  }
  clock_ = std::jthread([this, status = std::move(status)](const std::stop_token& stop) { run_clock(stop, status); });
}

void Publisher::stop_waiting_at(Clock::time_point time) {
  if (lossless_) lossless_->stop_waiting_at(time);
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
Body Publisher::send(std::string_view topic, Body body) {
  if (!socket_) return body;
  PublishedMessage message{.topic = std::string(topic), .instance = instance_, .body = std::move(body)};
  message.seq = ++last_seq_[message.topic];
  const std::vector<Buffer> parts = encode_published(message);
  published_bytes_.Increment(static_cast<double>(socket_->send(parts)));
  published_.Increment();
  if (lossless_ && topic == status_topic) {
    lossless_->send_status(message);
  } else if (lossless_ && !is_live_topic(topic)) {
    lossless_->send(parts);
  }
  return std::get<Body>(std::move(message.body));
}

void Publisher::begin(const SeriesStart& start) {
  if (lossless_) lossless_->wait_for_room();
  const std::scoped_lock lock(mutex_);
  ++series_changes_;
  send(series_start_topic, start);
}

void Publisher::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& output : patterns) publish_rows(output);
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
    if (lossless_) lossless_->wait_for_room();
    const std::scoped_lock lock(mutex_);
    part = send(topic, std::move(part));
    if (first + count == rows) offer_live(slice_rows(std::move(part), count - 1, 1));
  }
}

void Publisher::offer_live(Patterns row) {
  LiveTopic& topic = live_[row.name];
  topic.waiting = std::move(row);
  const Clock::time_point now = Clock::now();
  // The clock is about to send it, off the way of the frames.
  if (clock_wakes_ <= std::max(now, topic.next_turn)) return;
  send_live(now);
  if (!topic.waiting) return;
  clock_wakes_ = topic.next_turn;
  live_waiting_.notify_one();
}

Publisher::Clock::time_point Publisher::send_live(Clock::time_point due_by) {
  auto next_turn = Clock::time_point::max();
  for (auto& [name, topic] : live_) {
    if (topic.waiting && topic.next_turn <= due_by) {
      topic.next_turn = Clock::now() + live_interval_;
      send(live_topic(name), *std::exchange(topic.waiting, std::nullopt));
    }
    if (topic.next_turn > due_by) next_turn = std::min(next_turn, topic.next_turn);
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
  if (socket_) subscribers_.Set(static_cast<double>(socket_->subscribers()));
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
      const auto wake = clock_wakes_ = std::min(next_status, send_live(Clock::now()));
      live_waiting_.wait_until(lock, stop, wake, [&] { return clock_wakes_ < wake; });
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

Status Publisher::with_history(Status status) const {
  const std::scoped_lock lock(mutex_);
  status.topics = last_seq_;
  status.last_end = last_end_;
  return status;
}

}  // namespace ringstream
