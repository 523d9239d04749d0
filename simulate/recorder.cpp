#include "simulate/recorder.hpp"

#include "core/log.hpp"
#include "protocol/stream.hpp"
#include "simulate/recording_thread.hpp"
#include "transport/departure.hpp"
#include "transport/sharing_watch.hpp"

namespace ringstream {
namespace {

void count_recorded(const StreamMessage& message, std::size_t bytes, RecordReport& report) {
  const auto* bad = std::get_if<BadMessage>(&message);
  ++report.messages;
  report.images += std::holds_alternative<ImageMessage>(message) || (bad != nullptr && bad->is_image);
  report.ended_series += std::holds_alternative<EndMessage>(message);
  report.bytes += bytes;
}

}  // namespace

RecordReport record_stream(const RecordOptions& options, const std::stop_token& stop) {
  // In this order a bad path takes no frames from the detector, and a bad endpoint empties no file.
  RecordingWriter::check_target(options.path, options.overwrite);
  RecordReport report;
  SharingWatch watch(1);
  const auto note_connection = [&watch](bool /*connected*/) { watch.forget(); };
  bool leaves_if_shared = options.source.leaves_if_shared();
  const auto note_copy = [&leaves_if_shared](const std::string& /*detector*/) { leaves_if_shared = false; };
  const auto count_gap = [&report] { ++report.refused; };
  const auto socket = SourceSocket::open(options.source, "the recorder",
                                         {.connection_changed = note_connection,
                                          .message_refused = count_gap,
                                          .message_cut_short = count_gap,
                                          .copy_met = note_copy});
  RecordingThread writer(options.path, options.overwrite);
  log::info("recording {} to {}", socket->endpoint(), options.path);

  using Clock = std::chrono::steady_clock;
  const auto began = Clock::now();
  const auto save = [&](SourceMessage message) {
    const auto now = Clock::now();
    const StreamMessage parsed = parse_stream_message(message.parts);
    watch.note(0, parsed, now);
    count_recorded(parsed, message.size(), report);
    writer.append(now - began, std::move(static_cast<WireMessage&>(message)));
  };
  // Once it is time to stop, what has already reached this machine is still saved: nobody else will get it.
  int left_to_drain = RecordingThread::most_waiting;
  while (left_to_drain > 0 && (!options.series || report.ended_series < *options.series)) {
    auto message = socket->wait(std::chrono::milliseconds(50)) ? socket->receive() : std::nullopt;
    const std::chrono::duration<double> elapsed = Clock::now() - began;
    const bool time_is_up = options.seconds && elapsed.count() >= *options.seconds;
    if (time_is_up || stop.stop_requested()) left_to_drain = message ? left_to_drain - 1 : 0;
    writer.check();
    message ? save(std::move(*message)) : watch.advance(Clock::now());
    if (watch.verdict() && leaves_if_shared) {
      report.sign_of_sharing = watch.verdict();
      report.left_in_a_gap = leave_in_a_gap(*socket, save, [&stop] { return stop.stop_requested(); });
      break;
    }
  }
  writer.close();
  return report;
}

}  // namespace ringstream
