#include "relay/inflow.hpp"

#include <algorithm>

#include "core/memory_limit.hpp"
#include "core/thread_name.hpp"

namespace ringstream {
namespace {

constexpr std::chrono::milliseconds relay_tick{50};
/// A ZeroMQ sender gives links that connect in the same instant to one thread, which is then the limit.
constexpr std::chrono::milliseconds relay_link_spacing{10};

}  // namespace

Inflow::Inflow(RelaySettings settings, WriterQueue& writer_queue, Outlet outlet)
    : settings_(std::move(settings)),
      writer_queue_(writer_queue),
      outlet_(std::move(outlet)),
      order_({.links = settings_.links,
              .wait = settings_.reorder_wait,
              .patience = settings_.source.timeout,
              .held_bytes = settings_.reorder_bytes}),
      links_(settings_.links) {
  for (std::size_t index = 0; index < links_.size(); ++index) {
    Link& link = links_[index];
    link.index = index;
    // libzmq connects at once, and our own socket when it is first read.
    if (index > 0 && settings_.source.through_libzmq) std::this_thread::sleep_for(relay_link_spacing);
    link.socket = SourceSocket::open(settings_.source, links_.size() == 1 ? "the relay" : fmt::format("link {}", index),
                                     {.connection_changed = [&link](bool up) { link.connected = up; },
                                      .message_refused = [this] { ++refused_; },
                                      .message_cut_short = [this] { ++refused_; }});
  }
  endpoint_ = links_.front().socket->endpoint();
  for (Link& link : links_) {
    if (link.index > 0) std::this_thread::sleep_for(relay_link_spacing);
    link.thread = std::jthread([this, &link](const std::stop_token& stop) { run(link, stop); });
  }
}

Inflow::~Inflow() { leave(); }

bool Inflow::leave() {
  for (Link& link : links_) link.thread.request_stop();
  for (Link& link : links_) link.thread = {};
  return !cut_off_;
}

template <typename Event>
void Inflow::apply(Link& link, Event event) {
  std::unique_lock lock(mutex_);
  event();
  const std::uint64_t before = counts_.messages;
  while (const std::optional<LinkOrder::Item> item = order_.next()) {
    ++counts_.messages;
    counts_.bytes += item->message->size();
    counts_.unrecognised += item->label.kind == StreamLabel::Kind::other && !item->label.is_side ? 1 : 0;
    outlet_.pass_on(item->message, item->label);
    if (!item->late) continue;
    ++counts_.late;
    late_log_.write(log::Level::error, item->label.kind == StreamLabel::Kind::start
                                           ? "a link was too late: the writer gets a start after images of its series"
                                           : "a link was too late: the writer gets an image after its series' end");
  }
  link.ahead = order_.is_ahead(link.index);
  if (counts_.messages == before) return;
  lock.unlock();
  caught_up_.notify_all();
  outlet_.passed_on();
}

void Inflow::run(Link& link, const std::stop_token& stop) {
  name_this_thread(links_.size() == 1 ? "source" : fmt::format("source-{}", link.index));
  while (!stop.stop_requested()) forward_or_wait(link);
  leave_source(link);
  apply(link, [&] { order_.note_gone(link.index); });
}

void Inflow::forward_or_wait(Link& link) {
  link.last_round = Clock::now();
  try {
    if (writer_queue_.full()) return push_back(link);
    if (pushing_back_ && writer_queue_.counts().held_bytes <= settings_.buffer_bytes / 2 &&
        pushing_back_.exchange(false)) {
      error_log_.write(log::Level::info, "the writer is catching up, and the detector is no longer held back");
    }
    if (link.ahead) return await_others(link);
    // Bounded, so that a flood cannot hide the connection's state.
    constexpr int burst = 256;
    for (int taken = 0; taken < burst && forward_one(link); ++taken) {
      if (link.ahead || writer_queue_.full()) return;
    }
    if (!link.socket->wait(relay_tick)) report_silence(link);
  } catch (const std::exception& error) {
    ++refused_;
    error_log_.write(log::Level::error, fmt::format("a message may be lost: {}", error.what()));
  }
}

bool Inflow::forward_one(Link& link) {
  std::optional<SourceMessage> received = link.socket->receive();
  if (!received) return false;
  link.heard = Clock::now();
  LinkOrder::Item item{.message = std::make_shared<const WireMessage>(std::move(static_cast<WireMessage&>(*received))),
                       .arrived = link.heard};
  item.label = label_of(item.message->parts.front());
  if (item.label.kind == StreamLabel::Kind::start && links_.size() > 1) {
    item.announced = announcement_of(item.message->parts);
  }
  apply(link, [&] { order_.add(link.index, std::move(item)); });
  return true;
}

/// A message that is on its way is no silence, however long it takes. Heartbeats are too small to count.
void Inflow::report_silence(Link& link) {
  constexpr std::uint64_t least_bytes = 1024;
  const auto now = Clock::now();
  if (const std::uint64_t arrived = link.socket->arrived_bytes(); arrived - link.bytes_heard >= least_bytes) {
    link.bytes_heard = arrived;
    link.heard = now;
  }
  // This thread may have been held up since it last looked.
  const auto looked = std::min(now, link.last_round.load() + relay_tick);
  apply(link, [&] { order_.note_silence(link.index, link.heard, looked, link.connected); });
}

void Inflow::push_back(Link& link) {
  const auto began = Clock::now();
  pushing_back_ = true;
  std::unique_lock lock(mutex_);
  if (began >= next_push_back_log_) {
    next_push_back_log_ = began + std::chrono::seconds(5);
    log::error(
        "{}, and its buffer of {} bytes is full: PUSHING BACK on the detector, which drops frames once its own "
        "buffer is full",
        outlet_.has_writer() ? "the writer is too slow" : "no writer is connected", settings_.buffer_bytes);
  }
  lock.unlock();
  writer_queue_.wait_for_room(began + relay_tick);
  // Reading ahead takes memory, and is needed only for the heartbeats of a sender that is held back for long.
  if (writer_queue_.full()) link.socket->look();
  // Not listening is no sign that the source is silent.
  link.heard = Clock::now();
  report_silence(link);
  lock.lock();
  if (link.heard <= pushed_back_until_) return;
  counts_.seconds_pushed_back +=
      std::chrono::duration<double>(link.heard - std::max(began, pushed_back_until_)).count();
  pushed_back_until_ = link.heard;
}

void Inflow::await_others(Link& link) {
  std::unique_lock lock(mutex_);
  link.ahead = !caught_up_.wait_for(lock, relay_tick, [&] { return !order_.is_ahead(link.index); });
  lock.unlock();
  if (link.ahead) link.socket->look();
  link.heard = Clock::now();
  report_silence(link);
}

bool Inflow::silent_for(Link& link, Clock::duration time) {
  report_silence(link);
  const std::scoped_lock lock(mutex_);
  return Clock::now() - order_.last_heard() >= time;
}

/// A sender discards what it has queued for a connection that closes, so this waits for a pause in the stream.
void Inflow::leave_source(Link& link) {
  link.bytes_heard = link.socket->arrived_bytes();
  link.heard = Clock::now();
  const auto give_up = link.heard + settings_.drain_timeout / 2;
  const auto paused = [&] {
    const bool within_series = outlet_.series_open() || counts().waiting > 0;
    return silent_for(link, within_series ? std::chrono::seconds(1) : std::chrono::milliseconds(100));
  };
  bool at_pause = false;
  while (!at_pause && !hurried_ && Clock::now() < give_up) {
    forward_or_wait(link);
    at_pause = paused() && !link.socket->wait(Clock::duration::zero());
  }
  if (!at_pause) {
    // What has reached this machine is taken even into a full buffer.
    const std::size_t excess_bytes = std::min(std::size_t{256} << 20U, memory_limit() / 8);
    const auto last_call = Clock::now() + std::chrono::milliseconds(500);
    const auto has_room = [&] {
      const std::scoped_lock lock(mutex_);
      return writer_queue_.counts().held_bytes + order_.held_bytes() < settings_.buffer_bytes + excess_bytes;
    };
    link.heard = Clock::now();
    while (!at_pause && Clock::now() < last_call && has_room()) {
      at_pause =
          !forward_one(link) && !link.socket->wait(relay_tick) && silent_for(link, std::chrono::milliseconds(250));
    }
  }
  if (!at_pause) cut_off_ = true;
  link.socket.reset();
  link.connected = false;
}

Inflow::Counts Inflow::counts() const {
  const std::scoped_lock lock(mutex_);
  Counts counts = counts_;
  for (const Link& link : links_) counts.connected_links += link.connected ? 1 : 0;
  counts.refused = refused_;
  counts.waiting = order_.held();
  counts.pushing_back = pushing_back_;
  return counts;
}

Inflow::Clock::time_point Inflow::last_round() const {
  auto oldest = Clock::time_point::max();
  for (const Link& link : links_) oldest = std::min(oldest, link.last_round.load());
  return oldest;
}

}  // namespace ringstream
