#include "sources/eiger/link.hpp"

#include <algorithm>

#include "core/thread_name.hpp"
#include "protocol/signed_pixels.hpp"
#include "transport/departure.hpp"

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

Link::Link(const SourceOptions& source, std::size_t index, Shared& shared)
    : index_(index),
      shared_(shared),
      socket_(SourceSocket::open(
          source, fmt::format("link {}", index),
          {.connection_changed = [this](bool up) { set_connected(up); },
           .message_refused = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::too_large)); },
           .message_cut_short = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::truncated)); },
           .copy_met = [this](const std::string& detector) { meet_copy(detector); }})),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Link::~Link() { request_stop(); }

void Link::request_stop() {
  if (thread_.request_stop()) socket_->wake();
}

template <typename Step>
void Link::guarded(Step step) {
  try {
    step();
  } catch (const std::exception& error) {
    error_log_.write(log::Level::error, fmt::format("receiving from {} failed: {}", endpoint(), error.what()));
  }
}

void Link::run(const std::stop_token& stop) {
  name_this_thread(fmt::format("link-{}", index_));
  const auto goes_on = [&] { return !stop.stop_requested() && !guard_.must_leave(); };
  while (goes_on()) {
    guarded([&] {
      // Bounded, so that a flood cannot hide the connection's state.
      constexpr int burst = 256;
      for (int taken = 0; taken < burst && goes_on() && receive_one();) ++taken;
      // Silence can be a sign of sharing too, and another link may have found one.
      constexpr Intake::Clock::duration guard_interval = std::chrono::milliseconds(100);
      if (must_stay_awake()) return void(socket_->wait(Intake::Clock::duration::zero()));
      if (socket_->wait(std::min(timeout_.value_or(guard_interval), guard_interval))) return;
      timeout_ = intake_.advance();
      guard_.advance();
    });
  }
  intake_.stop_pausing();
  guarded([&] { guard_.must_leave() ? leave(stop) : take_what_has_arrived(); });
  set_connected(false);
}

/// A frame still lies in the cache of the core that received it. If that core sleeps, the card takes three times as
/// long to fetch it. The next message keeps it awake as well.
bool Link::must_stay_awake() const {
  constexpr std::chrono::microseconds longest_upload{200};
  return shared_.stays_awake_for_a_card && socket_->arrived_bytes() == bytes_at_last_frame_ &&
         Intake::Clock::now() < last_frame_ + longest_upload;
}

void Link::leave(const std::stop_token& stop) {
  const bool in_a_gap = leave_in_a_gap(
      *socket_, [this](SourceMessage message) { guarded([&] { take(std::move(message)); }); },
      [&] { return stop.stop_requested() || guard_.must_hurry(); });
  if (guard_.link_left(in_a_gap)) intake_.shut_down();
}

void Link::take_what_has_arrived() {
  constexpr std::chrono::milliseconds grace{250};
  constexpr std::chrono::milliseconds silence{20};
  const auto give_up = Intake::Clock::now() + grace;
  for (auto heard = Intake::Clock::now(); Intake::Clock::now() < give_up;) {
    if (receive_one()) {
      heard = Intake::Clock::now();
    } else if (!socket_->wait(silence) && Intake::Clock::now() >= heard + silence) {
      break;
    }
  }
  if (!guard_.in_doubt()) return;
  for (SourceMessage& message : socket_->leave()) take(std::move(message));
}

bool Link::receive_one() {
  std::optional<SourceMessage> message = socket_->receive();
  if (!message) return false;
  timeout_ = take(std::move(*message));
  return true;
}

Intake::Timeout Link::take(SourceMessage received) {
  const auto arrived = Intake::Clock::now();
  const std::span<const Bytes> parts = received.parts;
  const std::size_t bytes = received.size();

  // V2 has one part to a message, but tickit joins messages that are due together.
  if (parts.size() > 1 && stream_encoding_of(parts.front()) == StreamEncoding::cbor) {
    Intake::Timeout timeout;
    for (const Bytes& part : parts) timeout = take({{.parts = {part}, .storage = received.storage}});
    return timeout;
  }
  const WaitClock::Busy busy = intake_.mark_busy(index_, arrived);
  StreamMessage message = parse_stream_message(parts);
  metrics_.message_received(bytes, Intake::Clock::now() - arrived);
  if (SeriesId* const series = parts.empty() ? nullptr : unnumbered_series_in(message, parts.front())) {
    *series = {.number = shared_.numbering.series_of(label_of(parts.front()), received.repeated)};
  }
  guard_.note(index_, message, received, arrived);
  if (auto* image = std::get_if<ImageMessage>(&message)) {
    // A frame that a relay lends has not come through the socket, nor through this core's cache.
    if (socket_->arrived_bytes() - bytes_at_last_frame_ > bytes / 2) last_frame_ = arrived;
    bytes_at_last_frame_ = socket_->arrived_bytes();
    const std::string_view fault = prepare_pixels(*image);
    Frame frame{.info = {.number = image->frame},
                .channels = std::move(image->channels),
                .arrival = {arrived, std::move(image->user_data_json)}};
    keep_pixels(frame, std::move(received.storage), bytes, received.other_bytes);
    return take_image({.series = std::move(image->series),
                       .link = index_,
                       .frame = std::move(frame),
                       .start = image->start,
                       .exposure = image->exposure,
                       .fault = fault,
                       .series_date = image->series_date});
  }
  if (auto* start = std::get_if<StartMessage>(&message)) {
    for (const std::string& warning : start->warnings) {
      shared_.header_log.write(log::Level::warning, fmt::format("series {}: {}", start->series.number, warning));
    }
    return intake_.start({std::move(start->series), std::move(start->header)}, index_, received.repeated);
  }
  if (const auto* ending = std::get_if<EndMessage>(&message)) return intake_.end(ending->series, index_);
  if (const auto* bad = std::get_if<BadMessage>(&message)) return take_bad(*bad);
  return intake_.advance();
}

/// Returns why they cannot be used, or nothing.
std::string_view Link::prepare_pixels(ImageMessage& image) {
  for (ChannelImage& channel : image.channels) {
    const ChunkFault fault = widen_int8(channel);
    if (fault == ChunkFault::none) continue;
    shared_.rejection_log.write(log::Level::warning,
                                fmt::format("series {}, frame {} rejected ({}): {}", image.series.number, image.frame,
                                            name_of(fault), describe(fault)));
    return name_of(fault);
  }
  const auto type = image.is_by_jungfraujoch ? std::optional(image.channels.front().format.type) : std::nullopt;
  if (shared_.jungfraujoch_type.load() != type) shared_.jungfraujoch_type = type;
  return {};
}

Intake::Timeout Link::take_image(IncomingImage image) {
  metrics_.frame_received(image.frame);
  return intake_.image(std::move(image));
}

Intake::Timeout Link::take_bad(const BadMessage& bad) {
  const std::string_view reason = name_of(bad.reason);
  if (!bad.is_image) {
    metrics_.message_ignored(reason);
    shared_.junk_log.write(log::Level::warning, fmt::format("ignored a message ({}): {}", reason, bad.detail));
    return intake_.advance();
  }
  if (bad.series && bad.frame) {
    shared_.rejection_log.write(log::Level::warning, fmt::format("series {}, frame {} rejected ({}): {}",
                                                                 bad.series->number, *bad.frame, reason, bad.detail));
    return take_image(
        {.series = *bad.series, .link = index_, .frame = {.info = {.number = *bad.frame}}, .fault = reason});
  }
  shared_.rejection_log.write(log::Level::warning, fmt::format("an image was rejected ({}): {}", reason, bad.detail));
  metrics_.frame_received({});
  return intake_.unnumbered_image(bad.series, reason);
}

void Link::meet_copy(const std::string& detector) {
  guard_.source_is_a_copy();
  if (!detector.empty()) shared_.detector.suggest(detector);
}

void Link::set_connected(bool up) {
  if (std::exchange(connected_, up) == up) return;
  metrics_.link_changed(up);
  if (up || guard_.must_leave()) return;
  guard_.link_lost();
  intake_.link_lost(metrics_.connected_links() == 0);
}

}  // namespace ringstream
