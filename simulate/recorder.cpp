#include "simulate/recorder.hpp"

#include "core/log.hpp"
#include "protocol/stream.hpp"
#include "simulate/recording_thread.hpp"

namespace ringstream {
namespace {

void count_recorded(std::span<const Bytes> parts, RecordReport& report) {
  const StreamMessage message = parse_stream_message(parts);
  const auto* bad = std::get_if<BadMessage>(&message);
  ++report.messages;
  report.images += std::holds_alternative<ImageMessage>(message) || (bad != nullptr && bad->is_image);
  report.ended_series += std::holds_alternative<EndMessage>(message);
  for (const Bytes part : parts) report.bytes += part.size();
}

}  // namespace

RecordReport record_stream(const RecordOptions& options, const std::stop_token& stop) {
  // In this order a bad path takes no frames from the detector, and a bad endpoint empties no file.
  RecordingWriter::check_target(options.path, options.overwrite);
  RecordReport report;
  const auto count_gap = [&report] { ++report.refused; };
  const auto socket = SourceSocket::open(options.source, "the recorder",
                                         {.message_refused = count_gap, .message_cut_short = count_gap});
  RecordingThread writer(options.path, options.overwrite);
  log::info("recording {} to {}", socket->endpoint(), options.path);

  const auto began = std::chrono::steady_clock::now();
  // Once it is time to stop, what has already reached this machine is still saved: nobody else will get it.
  int left_to_drain = RecordingThread::most_waiting;
  while (left_to_drain > 0 && (!options.series || report.ended_series < *options.series)) {
    auto message = socket->wait(std::chrono::milliseconds(50)) ? socket->receive() : std::nullopt;
    const auto arrival = std::chrono::steady_clock::now() - began;
    const bool time_is_up = options.seconds && std::chrono::duration<double>(arrival).count() >= *options.seconds;
    if (time_is_up || stop.stop_requested()) left_to_drain = message ? left_to_drain - 1 : 0;
    writer.check();
    if (!message) continue;
    count_recorded(message->parts, report);
    writer.append(arrival, std::move(static_cast<WireMessage&>(*message)));
  }
  writer.close();
  return report;
}

}  // namespace ringstream
