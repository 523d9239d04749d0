#include "simulate/recorder.hpp"

#include <zmq.hpp>

#include <vector>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "protocol/stream.hpp"
#include "storage/recording/recording.hpp"

namespace ringstream {
namespace {

constexpr int recorder_queue_messages = 256;

/// Empty if nothing came in time.
std::vector<zmq::message_t> pull_message(zmq::socket_t& socket) {
  std::vector<zmq::message_t> parts;
  while (parts.empty() || parts.back().more()) {
    try {
      zmq::message_t part;
      if (!socket.recv(part)) break;
      parts.push_back(std::move(part));
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw IoError("the source failed: {}", error.what());
    }
  }
  return parts;
}

void connect_recorder(zmq::socket_t& socket, const std::string& source) {
  socket.set(zmq::sockopt::rcvhwm, recorder_queue_messages);
  socket.set(zmq::sockopt::rcvtimeo, 50);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::ipv6, source.find('[') != std::string::npos);
  try {
    socket.connect(source);
  } catch (const zmq::error_t& error) {
    throw InputError("cannot connect to '{}': {}; expected an endpoint such as tcp://eiger:9999", source, error.what());
  }
}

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
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::pull);
  connect_recorder(socket, options.source);
  RecordingWriter writer(options.path, options.overwrite);
  log::info("recording {} to {}", options.source, options.path);

  const auto began = std::chrono::steady_clock::now();
  RecordReport report;
  // Once it is time to stop, what is already queued here is still saved: nobody else will get it.
  int left_to_drain = recorder_queue_messages;
  while (left_to_drain > 0 && (!options.series || report.ended_series < *options.series)) {
    const std::vector<zmq::message_t> message = pull_message(socket);
    const auto arrival = std::chrono::steady_clock::now() - began;
    const bool time_is_up = options.seconds && std::chrono::duration<double>(arrival).count() >= *options.seconds;
    if (time_is_up || stop.stop_requested()) left_to_drain = message.empty() ? 0 : left_to_drain - 1;
    if (message.empty()) continue;

    std::vector<Bytes> parts;
    parts.reserve(message.size());
    for (const zmq::message_t& part : message) parts.emplace_back(part.data<std::byte>(), part.size());
    writer.append(arrival, parts);
    count_recorded(parts, report);
  }
  writer.close();
  return report;
}

}  // namespace ringstream
