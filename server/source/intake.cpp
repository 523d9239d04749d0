#include "server/source/intake.hpp"

#include <algorithm>

#include "server/detector/detector_watch.hpp"

namespace ringstream {
namespace {

/// Makes `Frame::held_bytes` true. A small frame is copied out of its message, which could pin many times its size.
void keep_pixels(Frame& frame, Buffer message, std::size_t message_bytes, std::size_t other_bytes) {
  constexpr std::size_t greatest_copy = std::size_t{32} << 10U;
  std::size_t pixel_bytes = 0;
  for (const ChannelImage& channel : frame.channels) pixel_bytes += channel.joined.empty() ? channel.chunk.size() : 0;
  if (message_bytes > greatest_copy) {
    frame.storage = std::move(message);
    frame.other_bytes = message_bytes - pixel_bytes + other_bytes;
    return;
  }
  frame.storage = Buffer::allocate(pixel_bytes);
  std::byte* next = frame.storage.data();
  for (ChannelImage& channel : frame.channels) {
    if (!channel.joined.empty()) continue;
    std::ranges::copy(channel.chunk, next);
    channel.chunk = {next, channel.chunk.size()};
    next += channel.chunk.size();
  }
}

}  // namespace

Intake::Intake(const ServiceSettings& settings, Pipeline& pipeline, SharingGuard& guard, const DetectorWatch& detector,
               Metrics& metrics)
    : pipeline_(pipeline),
      guard_(guard),
      detector_(detector),
      metrics_(metrics),
      links_(settings.links),
      most_held_bytes_(settings.buffer_bytes / 4 / settings.links),
      tracker_(*this, settings.links, settings.reorder_wait),
      clock_(settings.links + 1) {}

template <typename Event>
void Intake::apply(Event event) {
  // One event can close a thousand series, and meanwhile no link can bring what is waited for.
  const auto began = Clock::now();
  const WaitClock::InHand lock_held(clock_, links_, began);
  event(clock_.now(began));
  clock_.now();
  if (paused_links_ > 0) progressed_.notify_all();
}

template <typename Event>
Intake::Timeout Intake::track(std::optional<std::size_t> link, Event event) {
  std::unique_lock lock(mutex_);
  apply(event);
  if (link) wait_while_ahead(*link, lock);
  const auto deadline = tracker_.deadline();
  if (!deadline) return std::nullopt;
  const auto time = clock_.now();
  return std::max(*deadline, time) - time;
}

/// Bounds what waits for reordering without losing frames: links that have run ahead pause while the others catch up.
void Intake::wait_while_ahead(std::size_t link, std::unique_lock<std::mutex>& lock) {
  const auto is_ahead = [this](std::size_t one) {
    return tracker_.held_bytes(one) > most_held_bytes_ || tracker_.is_series_ahead(one);
  };
  const auto every_link_is_ahead = [&] {
    for (std::size_t other = 0; other < links_; ++other) {
      if (!is_ahead(other)) return false;
    }
    return true;
  };
  while (is_ahead(link)) {
    tracker_.note_pause(link);
    clock_.put_down(link);
    const auto time = clock_.now();
    const auto deadline = tracker_.deadline();
    if (!deadline) return;
    if (*deadline <= time) {
      apply([this](Clock::time_point due) { tracker_.advance(due); });
    } else if (stopping_ || every_link_is_ahead()) {
      apply([this](Clock::time_point early) { tracker_.hurry(early); });
    } else {
      ++paused_links_;
      progressed_.wait_for(lock, *deadline - time);
      --paused_links_;
    }
  }
}

Intake::Timeout Intake::receive(std::size_t link, SourceMessage received) {
  const auto arrived = Clock::now();
  const std::span<const Bytes> parts = received.parts;
  const std::size_t bytes = received.size();

  // V2 has one part to a message, but tickit joins messages that are due together.
  if (parts.size() > 1 && stream_version_of(parts.front()) == StreamVersion::v2) {
    Timeout timeout;
    for (const Bytes& part : parts) timeout = receive(link, {{.parts = {part}, .storage = received.storage}});
    return timeout;
  }
  const WaitClock::InHand in_hand(clock_, link, arrived);
  StreamMessage message = parse_stream_message(parts);
  metrics_.message_received(bytes, Clock::now() - arrived);
  guard_.note(link, message, received, arrived);
  if (auto* image = std::get_if<ImageMessage>(&message)) {
    Frame frame{.info = {.number = image->frame},
                .channels = std::move(image->channels),
                .arrival = {arrived, std::move(image->user_data_json)}};
    keep_pixels(frame, std::move(received.storage), bytes, received.other_bytes);
    return receive_image({.series = std::move(image->series),
                          .link = link,
                          .frame = std::move(frame),
                          .start = image->start,
                          .exposure = image->exposure});
  }
  if (auto* start = std::get_if<StartMessage>(&message)) {
    for (const std::string& warning : start->warnings) {
      header_log_.write(log::Level::warning, fmt::format("series {}: {}", start->series.number, warning));
    }
    return track(link, [&](Clock::time_point time) {
      if (!received.repeated || !tracker_.resume(start->series, time)) tracker_.start(std::move(*start), link, time);
    });
  }
  if (const auto* ending = std::get_if<EndMessage>(&message)) {
    return track(link, [&](Clock::time_point time) { tracker_.end(ending->series, link, time); });
  }
  return receive_bad(link, std::get<BadMessage>(message));
}

Intake::Timeout Intake::receive_image(IncomingImage image) {
  metrics_.frame_received(image.frame);
  return track(image.link, [&](Clock::time_point time) { tracker_.image(std::move(image), time); });
}

Intake::Timeout Intake::receive_bad(std::size_t link, const BadMessage& bad) {
  const std::string_view reason = name_of(bad.reason);
  if (!bad.is_image) {
    metrics_.message_ignored(reason);
    junk_log_.write(log::Level::warning, fmt::format("ignored a message ({}): {}", reason, bad.detail));
    return advance();
  }
  if (bad.series && bad.frame) {
    rejection_log_.write(log::Level::warning, fmt::format("series {}, frame {} rejected ({}): {}", bad.series->number,
                                                          *bad.frame, reason, bad.detail));
    return receive_image(
        {.series = *bad.series, .link = link, .frame = {.info = {.number = *bad.frame}}, .fault = reason});
  }
  rejection_log_.write(log::Level::warning, fmt::format("an image was rejected ({}): {}", reason, bad.detail));
  metrics_.frame_received({});
  return track(std::nullopt, [&](Clock::time_point time) {
    tracker_.unnumbered_image(bad.series, reason);
    tracker_.advance(time);
  });
}

Intake::Timeout Intake::advance() {
  return track(std::nullopt, [this](Clock::time_point time) { tracker_.advance(time); });
}

void Intake::stop_pausing() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  progressed_.notify_all();
}

void Intake::shut_down() {
  const std::scoped_lock lock(mutex_);
  tracker_.shut_down();
}

void Intake::link_lost(bool was_the_last) {
  const std::scoped_lock lock(mutex_);
  tracker_.interrupt(was_the_last);
}

template <typename Call>
void Intake::pass_on(Call call) {
  const auto began = Clock::now();
  call();
  clock_.leave_out(began);
}

double Intake::assumed_ticks_per_second() const { return detector_.ticks_per_second(); }

void Intake::begin(SeriesStart start) {
  pass_on([&] { pipeline_.begin(std::move(start)); });
}

void Intake::end(Ending ending) {
  pass_on([&] { pipeline_.end(std::move(ending)); });
}

void Intake::lose(const LostFrame& frame) {
  pass_on([&] { pipeline_.lose(frame); });
}

void Intake::submit(Frame frame) {
  pass_on([&] { pipeline_.submit(std::move(frame)); });
}

void Intake::skip(std::uint64_t count) {
  if (count == 0) return;
  metrics_.frames_missing(count);
  gap_log_.write(log::Level::warning, fmt::format("the source skipped {} frame number{}", count, count > 1 ? "s" : ""));
}

void Intake::log_rejection(const Misfit& image) {
  // One without a number was logged on arrival, with what the parser had to say.
  if (!image.frame) return;
  rejection_log_.write(log::Level::warning,
                       fmt::format("series {}, frame {} rejected ({})", image.series, *image.frame, image.reason));
}

void Intake::reject_in_series(const Misfit& image) {
  log_rejection(image);
  pass_on([&] { pipeline_.reject_unplaced(image.reason); });
}

void Intake::reject_stray(const Misfit& image) {
  log_rejection(image);
  metrics_.frames_lost(LostFrame::Kind::rejected, image.reason, 1);
}

}  // namespace ringstream
