#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <stop_token>

#include "protocol/stream_encoder.hpp"
#include "simulate/push_socket.hpp"
#include "simulate/synthetic.hpp"

namespace ringstream {

struct DetectorOptions {
  std::string endpoint = "tcp://127.0.0.1:9999";
  StreamVersion version = StreamVersion::v1;
  /// The connections to wait for before the first message.
  std::size_t links = 1;
  HeaderDetail header_detail = HeaderDetail::basic;
  /// `send_series` leaves out one frame in this many; 0 for none.
  std::uint64_t drop_every = 0;
};

struct SeriesOptions {
  std::uint64_t number = 1;
  std::uint64_t frames = 1000;
  /// Frames a second; 0 for as fast as they are taken.
  double rate = 0;
};

struct SendReport {
  std::uint64_t frames = 0;
  /// Of the frames' chunks.
  std::uint64_t bytes = 0;
  /// From when the first message was taken.
  double seconds = 0;
  /// Frames or messages of a file that could not be sent.
  std::uint64_t skipped = 0;
  /// Left out on purpose.
  std::uint64_t dropped = 0;
};

/// An image together with whatever keeps its chunks alive.
struct OutgoingImage {
  ImageMessage message;
  /// One for each channel.
  std::vector<Buffer> chunks;
  /// Whether the same chunks will be sent again, so that it pays to keep a message around them.
  bool recurs = false;

  void add_channel(std::string name, const FrameFormat& format, Buffer chunk) {
    message.channels.push_back({.channel = std::move(name), .format = format, .chunk = chunk.bytes()});
    chunks.push_back(std::move(chunk));
  }
};

/// Speaks as an Eiger does, but waits for a slow reader instead of dropping frames. For one thread at a time.
class SimulatedDetector {
 public:
  /// Fills in a frame's channels, and its times if it has its own. False skips the frame.
  using FrameMaker = std::function<bool(std::uint64_t frame, OutgoingImage& image)>;

  /// Throws as `PushSocket` does.
  explicit SimulatedDetector(const DetectorOptions& options);

  [[nodiscard]] const std::string& endpoint() const { return socket_.endpoint(); }
  [[nodiscard]] StreamVersion version() const { return options_.version; }

  /// Sends a start, the images and an end. A stop ends the series early, as an abort does.
  SendReport send_series(const SyntheticFrames& frames, const SeriesOptions& series, const std::stop_token& stop = {});
  SendReport send_series(SeriesHeader header, const FrameMaker& make_frame, const SeriesOptions& series,
                         const std::stop_token& stop = {});

  // Single messages. False if a stop came first.
  bool send(const StartMessage& start, const std::stop_token& stop);
  bool send(const OutgoingImage& image, const std::stop_token& stop);
  bool send(const EndMessage& end, const std::stop_token& stop);
  bool send_verbatim(std::span<const Buffer> parts, const std::stop_token& stop) { return socket_.send(parts, stop); }

  /// Call before destruction, which waits only a second for what is queued.
  void flush(const std::stop_token& stop = {}) { socket_.flush(stop); }

 private:
  struct Envelope;

  Buffer wrap_recurring(Bytes head, const Buffer& chunk);

  DetectorOptions options_;
  PushSocket socket_;
  /// By the address of the chunk that each holds a copy of.
  std::multimap<const std::byte*, std::shared_ptr<Envelope>> envelopes_;
};

}  // namespace ringstream
