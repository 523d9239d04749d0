#include "relay/relay_metrics.hpp"

#include <prometheus/text_serializer.h>

#include "http/instruments.hpp"

namespace ringstream {

std::string render_relay_metrics(const RelayState& state, const RelaySettings& settings,
                                 std::chrono::system_clock::time_point began) {
  prometheus::Registry registry;
  const auto counter = [&registry](const std::string& name, auto value, const std::string& help) {
    add_counter(registry, "relay_" + name + "_total", help).Increment(static_cast<double>(value));
  };
  const auto gauge = [&registry](const std::string& name, auto value, const std::string& help) {
    add_gauge(registry, "relay_" + name, help).Set(static_cast<double>(value));
  };
  gauge("start_time_seconds", std::chrono::duration<double>(began.time_since_epoch()).count(),
        "When the relay started, since 1970");
  gauge("source_connected", state.source_connected, "1 while the source is connected");
  counter("received_messages", state.messages, "Messages from the source");
  counter("received_bytes", state.bytes, "Their bytes");
  counter("unrecognised_messages", state.unrecognised, "Those that are no start, image or end. They are passed on too");
  counter("source_errors", state.refused, "Times that a message could not be taken from the source");

  gauge("writer_connections", state.writers, "Connections to the writer's port");
  gauge("writer_links", settings.writer_links, "How many of them are served");
  counter("writer_delivered_messages", state.writer.delivered, "Messages that the writer's machine has acknowledged");
  counter("writer_resent_messages", state.writer.taken_back, "Messages kept for resending when a connection ended");
  gauge("buffer_messages", state.writer.held, "Messages that the writer has yet to take");
  gauge("buffer_used_bytes", state.writer.held_bytes, "The memory that they hold");
  gauge("buffer_capacity_bytes", settings.buffer_bytes, "Its limit");
  gauge("pushing_back", state.pushing_back, "1 from when the buffer is full until it is half empty");
  counter("pushed_back_seconds", state.seconds_pushed_back, "Time for which the source was held back");
  counter("withheld_messages", state.rescue.messages, "Messages left over from a series whose writer had gone");
  counter("rescue_files", state.rescue.files, "Recordings in which they were saved");
  gauge("rescue_waiting_bytes", state.rescue.unsaved_bytes, "The memory of those that no disk has taken yet");

  gauge("copy_connections", state.services, "Connections to the copy's port");
  counter("copy_delivered_messages", state.copy.delivered, "Messages that the service's machine has acknowledged");
  counter("copy_shed_images", state.copy.shed, "Images and unrecognised messages left out of the copy");
  counter("copy_forgotten_series", state.copy.series_forgotten, "Series left out of the copy with their start and end");
  gauge("copy_buffer_used_bytes", state.copy.held_bytes, "Memory held by images that the service has yet to take");
  gauge("copy_buffer_capacity_bytes", settings.copy_buffer_bytes, "Its limit");
  gauge("spill_used_bytes", state.copy.spilled_bytes, "Starts and ends that wait for the service on the disk");
  gauge("spill_capacity_bytes", settings.spill_folder ? settings.spill_bytes : 0, "Its limit, or 0 without a folder");
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace ringstream
