#include <cmath>

#include "core/log.hpp"
#include "simulate/replay.hpp"
#include "simulate/transcode.hpp"
#include "storage/frames/frame_file.hpp"

namespace ringstream {
namespace {

/// Leaves `ticks` alone if the file does not know the time.
void take_file_time(double seconds, std::optional<Ticks>& ticks) {
  if (seconds >= 0 && seconds < 9e9) ticks = Ticks{static_cast<std::uint64_t>(std::llround(seconds * 1e9))};
}

}  // namespace

SendReport replay_frames(const FrameFile& file, SimulatedDetector& detector, std::uint64_t series,
                         const ReplayOptions& options, const std::stop_token& stop) {
  SeriesHeader header = *file.header();
  if (detector.version() == StreamVersion::v1) header.channels.resize(1);
  if (!(header.frame_time > 0)) header.frame_time.reset();
  const double origin = file.size() == 0 ? 0 : file.timing(0).start;

  log::Throttle throttle;
  const auto make_frame = [&](std::uint64_t frame, OutgoingImage& image) {
    try {
      for (std::size_t channel = 0; channel < header.channels.size(); ++channel) {
        const StoredFrame stored = file.locate(frame, channel);
        const Buffer chunk = Buffer::allocate(stored.size);
        const FrameFormat format = stored.read(chunk.bytes());
        add_transcoded(image, header.channels[channel].name, format, chunk,
                       options.codec.value_or(Codec::bitshuffle_lz4));
      }
    } catch (const Error& error) {
      throttle.write(log::Level::error,
                     fmt::format("frame {} of {} is skipped: {}", frame, file.location(), error.what()));
      return false;
    }
    const FrameTiming timing = file.timing(frame);
    take_file_time(timing.start - origin, image.message.start);
    take_file_time(timing.exposure, image.message.exposure);
    return true;
  };
  constexpr double frame_time_if_unknown = 0.01;
  return detector.send_series(header, make_frame,
                              {.number = series,
                               .frames = std::min(file.size(), options.frames.value_or(file.size())),
                               .rate = options.rate.value_or(1 / header.frame_time.value_or(frame_time_if_unknown))},
                              stop);
}

}  // namespace ringstream
