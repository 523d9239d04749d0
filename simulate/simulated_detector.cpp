#include "simulate/simulated_detector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "simulate/pacer.hpp"

namespace ringstream {
namespace {

constexpr std::size_t envelope_head_room = 512;

std::string new_unique_series_id() {
  std::random_device random;
  return fmt::format("{:08X}{:08X}{:08X}", random(), random(), random());
}

Buffer behind_head_room(std::size_t room, const Buffer& chunk) {
  Buffer joined = Buffer::allocate(room + chunk.size());
  std::ranges::copy(chunk.bytes(), joined.data() + room);
  return joined;
}

}  // namespace

/// A V2 image is a single part, so its chunk cannot be shared as in V1. Instead a copy of the chunk is kept behind
/// some free room, and only the head is written anew whenever ZeroMQ is done with the message.
struct SimulatedDetector::Envelope {
  /// Keeps the address that identifies the chunk from being used for another.
  Buffer original;
  Buffer message;
  std::atomic<bool> in_flight = false;
};

SimulatedDetector::SimulatedDetector(const DetectorOptions& options)
    : options_(options), socket_(options.endpoint, options.links) {}

Buffer SimulatedDetector::wrap_recurring(Bytes head, const Buffer& chunk) {
  const auto [first, last] = envelopes_.equal_range(chunk.data());
  auto idle = std::find_if(first, last, [](const auto& entry) { return !entry.second->in_flight; });
  if (idle == last) {
    idle = envelopes_.emplace(chunk.data(), std::make_shared<Envelope>());
    idle->second->original = chunk;
    idle->second->message = behind_head_room(envelope_head_room, chunk);
  }
  const std::shared_ptr<Envelope>& envelope = idle->second;
  const std::span<std::byte> message = envelope->message.bytes().subspan(envelope_head_room - head.size());
  std::ranges::copy(head, message.begin());
  envelope->in_flight = true;
  return {std::shared_ptr<void>(envelope.get(), [envelope](void*) { envelope->in_flight = false; }), message};
}

bool SimulatedDetector::send(const StartMessage& start, const std::stop_token& stop) {
  return socket_.send(encode_start(options_.version, start, options_.header_detail), stop);
}

bool SimulatedDetector::send(const OutgoingImage& image, const std::stop_token& stop) {
  if (options_.version == StreamVersion::v1) {
    return socket_.send(encode_v1_image(image.message, image.chunks.front()), stop);
  }
  const std::vector<std::byte> head = encode_v2_image_head(image.message);
  Buffer message;
  if (image.recurs && head.size() <= envelope_head_room) {
    message = wrap_recurring(head, image.chunks.back());
  } else {
    message = behind_head_room(head.size(), image.chunks.back());
    std::ranges::copy(head, message.data());
  }
  return socket_.send({&message, 1}, stop);
}

bool SimulatedDetector::send(const EndMessage& end, const std::stop_token& stop) {
  return socket_.send(encode_end(options_.version, end), stop, std::chrono::milliseconds(500));
}

SendReport SimulatedDetector::send_series(SeriesHeader header, const FrameMaker& make_frame,
                                          const SeriesOptions& series, const std::stop_token& stop) {
  // Flat out, the detector's clock runs as if at 1 kHz.
  const double period = series.rate > 0 ? 1 / series.rate : 1e-3;
  header.expected_frames = series.frames;
  if (!header.frame_time) header.frame_time = period;
  const double frame_time = *header.frame_time;
  const auto nanoseconds = [](double seconds) {
    return Ticks{static_cast<std::uint64_t>(std::llround(seconds * 1e9))};
  };
  const Ticks exposure = nanoseconds(header.exposure.value_or(frame_time));
  if (!header.exposure) header.exposure = frame_time;

  const SeriesId id{.number = series.number, .unique = new_unique_series_id()};
  SendReport report;
  if (!send(StartMessage{.series = id, .header = std::move(header)}, stop)) return report;
  Pacer pacer;
  for (std::uint64_t frame = 0; frame < series.frames && !stop.stop_requested(); ++frame) {
    const auto index = static_cast<double>(frame);
    OutgoingImage image{{.series = id, .frame = frame, .start = nanoseconds(index * frame_time), .exposure = exposure}};
    if (!make_frame(frame, image)) {
      ++report.skipped;
      continue;
    }
    // An image leaves when its exposure is over.
    if (series.rate > 0 && !pacer.wait_until((index + 1) * period, stop)) break;
    if (options_.drop_every > 0 && (frame + 1) % options_.drop_every == 0) {
      ++report.dropped;
      continue;
    }
    if (!send(image, stop)) break;
    ++report.frames;
    for (const Buffer& chunk : image.chunks) report.bytes += chunk.size();
  }
  send(EndMessage{id}, stop);
  report.seconds = pacer.elapsed();
  return report;
}

SendReport SimulatedDetector::send_series(const SyntheticFrames& frames, const SeriesOptions& series,
                                          const std::stop_token& stop) {
  // Envelopes of other frames would only hold memory.
  std::erase_if(envelopes_, [&frames](const auto& entry) {
    return std::ranges::find(frames.chunks, entry.first, &Buffer::data) == frames.chunks.end();
  });
  const auto make_frame = [&frames](std::uint64_t frame, OutgoingImage& image) {
    image.add_channel({}, frames.format, frames.chunk_of(frame));
    image.recurs = true;
    return true;
  };
  return send_series(frames.header, make_frame, series, stop);
}

}  // namespace ringstream
