#include "relay/relay.hpp"

#include <prometheus/text_serializer.h>

#include "core/errors.hpp"
#include "http/instruments.hpp"
#include "relay/api_settings.hpp"

namespace ringstream {
namespace {

/// In Prometheus's text format.
std::string render_relay_metrics(const RelayState& state, const HttpGateway::Counts& api, const RelaySettings& settings,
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
  gauge("source_connected", state.source.connected_links == settings.links,
        "1 while every link to the source is connected");
  gauge("source_links_connected", state.source.connected_links, "Links to the source that are connected");
  gauge("reordering_messages", state.source.waiting, "Messages that wait for one on another link");
  counter("late_messages", state.source.late,
          "Images passed on after their series' end, and starts after their images");
  counter("received_messages", state.source.messages, "Messages from the source");
  counter("received_bytes", state.source.bytes, "Bytes from the source");
  counter("unrecognised_messages", state.source.unrecognised,
          "Messages that are no part of a known stream. They are passed on too");
  counter("source_errors", state.source.refused, "Times that a message could not be taken from the source");

  gauge("writer_connections", state.writers, "Connections to the writer's port");
  gauge("writer_links", settings.writer_links, "Connections of the writer that are served");
  counter("writer_delivered_messages", state.writer.delivered, "Messages that the writer's machine has acknowledged");
  counter("writer_resent_messages", state.writer.taken_back, "Messages kept for resending when a connection ended");
  gauge("buffer_messages", state.writer.held, "Messages that the writer has yet to take");
  gauge("buffer_used_bytes", state.writer.held_bytes, "Memory held by what the writer has yet to take");
  gauge("buffer_capacity_bytes", settings.buffer_bytes, "The size of the writer's buffer");
  gauge("pushing_back", state.source.pushing_back, "1 from when the buffer is full until it is half empty");
  counter("pushed_back_seconds", state.source.seconds_pushed_back, "Time for which the source was held back");
  counter("withheld_messages", state.rescue.messages, "Messages left over from a series whose writer had gone");
  counter("rescue_files", state.rescue.files, "Recordings of what the writer did not get");
  gauge("rescue_waiting_bytes", state.rescue.unsaved_bytes, "Rescued messages that no disk has taken yet");

  gauge("copy_connections", state.services, "Connections to the copy's port");
  counter("copy_delivered_messages", state.copy.delivered, "Messages that the service's machine has acknowledged");
  counter("copy_shed_images", state.copy.shed, "Images and unrecognised messages left out of the copy");
  counter("copy_forgotten_series", state.copy.series_forgotten, "Series left out of the copy with their start and end");
  gauge("copy_buffer_used_bytes", state.copy.held_bytes, "Memory held by images that the service has yet to take");
  gauge("copy_buffer_capacity_bytes", settings.copy_buffer_bytes, "The size of the copy's buffer");
  gauge("copy_shared_links", state.shared.borrowers, "Connections whose images go through shared memory");
  counter("copy_shared_messages", state.shared.loans, "Messages that went through shared memory");
  gauge("shared_used_bytes", state.shared.lent_bytes, "Shared memory that the service has yet to finish with");
  gauge("shared_capacity_bytes", settings.shared_bytes, "The size of the shared memory, or 0 without it");
  gauge("spill_used_bytes", state.copy.spilled_bytes, "Starts and ends that wait for the service on the disk");
  gauge("spill_capacity_bytes", settings.spill_folder ? settings.spill_bytes : 0,
        "The most that may be spilled, or 0 without a folder");

  counter("api_passed_requests", api.passed, "Requests to the detector's API that it has answered");
  counter("api_refused_requests", api.refused, "Requests and connections that were not let through to the API");
  counter("api_failed_requests", api.failed, "Requests that got no whole answer from the API");
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace

Relay::Relay(const SettingsTable& settings)
    : settings_(read_relay_settings(settings)), http_(settings_.http_host, settings_.http_port, routes()) {
  if (const std::optional<GatewayOptions> api = read_relay_api(settings)) {
    api_.emplace(*api);
    log::info("the API of {} is passed on at http://{}", api->server, api_->address());
  }
  forwarder_.emplace(settings_);
  started_ = true;
  log::info("what the writer does not get will be saved in {}", settings_.rescue_folders.front());
  log::info("ready: source {}, writer on {}, copy on {}, HTTP on http://{}", forwarder_->source_endpoint(),
            forwarder_->writer_endpoint(), forwarder_->copy_endpoint(), http_.address());
}

std::vector<HttpRoute> Relay::routes() {
  const auto metrics = [this](const HttpRequest&) {
    const HttpGateway::Counts api = started_ && api_ ? api_->counts() : HttpGateway::Counts{};
    return HttpResponse{
        .content_type = "text/plain; version=0.0.4; charset=utf-8",
        .body = render_relay_metrics(started_ ? forwarder_->state() : RelayState{}, api, settings_, began_)};
  };
  const auto health = [this](const HttpRequest&) {
    const auto cause = stall();
    return plain_text_response(cause ? 503 : 200, cause.value_or("ok"));
  };
  return {{"GET", "/metrics", metrics},
          {"GET", "/healthz", health},
          {"GET", "/readyz", [this](const HttpRequest& request) { return answer_readiness(request); }}};
}

HttpResponse Relay::answer_readiness(const HttpRequest& request) const {
  const std::optional<std::string> required = request.parameter("require");
  if (required && required != "source" && required != "writer") {
    throw InputError("require is '{}'; expected source or writer", *required);
  }
  if (!started_ || stopping_) return plain_text_response(503, "starting or stopping");
  const RelayState state = forwarder_->state();
  const bool lacking = (required == "source" && state.source.connected_links < settings_.links) ||
                       (required == "writer" && (state.writers == 0 || state.source.pushing_back));
  return plain_text_response(lacking ? 503 : 200, summary());
}

std::string Relay::summary() const {
  const RelayState state = forwarder_->state();
  const auto presence = [](bool there) { return there ? "connected" : "away"; };
  return fmt::format("{}source {}, writer {}, service {}; {} messages received, {} wait for the writer",
                     state.source.pushing_back ? "PUSHING BACK: " : "",
                     presence(state.source.connected_links == settings_.links), presence(state.writers > 0),
                     presence(state.services > 0), state.source.messages, state.writer.held);
}

std::optional<std::string> Relay::stall() const {
  if (!started_ || stopping_ || !forwarder_->stuck()) return std::nullopt;
  return "a thread of the relay is stuck";
}

bool Relay::stop(const std::stop_token& hurry) {
  stopping_ = true;
  const bool complete = forwarder_->stop(hurry);
  const RelayState state = forwarder_->state();
  if (state.rescue.messages == 0) {
    log::info("the writer got all {} messages that were received", state.source.messages);
  } else {
    log::info("the writer got {} of the {} messages that were received", state.writer.delivered, state.source.messages);
  }
  return complete;
}

}  // namespace ringstream
