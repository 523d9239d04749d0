#include "relay/relay.hpp"

#include "core/errors.hpp"
#include "relay/relay_metrics.hpp"

namespace ringstream {

Relay::Relay(const SettingsTable& settings)
    : settings_(read_relay_settings(settings)), http_(settings_.http_host, settings_.http_port, routes()) {
  forwarder_.emplace(settings_);
  started_ = true;
  log::info("what the writer does not get will be saved in {}", settings_.rescue_folders.front());
  log::info("ready: source {}, writer on {}, copy on {}, HTTP on http://{}", forwarder_->source_endpoint(),
            forwarder_->writer_endpoint(), forwarder_->copy_endpoint(), http_.address());
}

std::vector<HttpRoute> Relay::routes() {
  const auto metrics = [this](const HttpRequest&) {
    return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                        .body = render_relay_metrics(started_ ? forwarder_->state() : RelayState{}, settings_, began_)};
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
  const bool lacking = (required == "source" && !state.source_connected) ||
                       (required == "writer" && (state.writers == 0 || state.pushing_back));
  return plain_text_response(lacking ? 503 : 200, summary());
}

std::string Relay::summary() const {
  const RelayState state = forwarder_->state();
  const auto presence = [](bool there) { return there ? "connected" : "away"; };
  return fmt::format("{}source {}, writer {}, service {}; {} messages received, {} wait for the writer",
                     state.pushing_back ? "PUSHING BACK: " : "", presence(state.source_connected),
                     presence(state.writers > 0), presence(state.services > 0), state.messages, state.writer.held);
}

std::optional<std::string> Relay::stall() const {
  if (!started_ || stopping_ || !forwarder_->stuck()) return std::nullopt;
  return "a thread of the relay is stuck";
}

bool Relay::stop(const std::stop_token& hurry) {
  stopping_ = true;
  const Leftovers left = forwarder_->stop(hurry);
  if (left.source_cut_off) log::error("the source was still sending: what it had on the way to the relay is lost");
  const RelayState state = forwarder_->state();
  if (state.rescue.messages == 0) {
    log::info("the writer got all {} messages that were received", state.messages);
  } else {
    log::info("the writer got {} of the {} messages that were received", state.writer.delivered, state.messages);
  }
  return left.undelivered == 0 && !left.unsaved && !left.source_cut_off;
}

}  // namespace ringstream
