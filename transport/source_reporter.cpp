#include "transport/source_reporter.hpp"

namespace ringstream {

void SourceReporter::set_connected(bool up) {
  if (std::exchange(connected_, up) != up) observer_.connection_changed(up);
}

void SourceReporter::handshake_done() {
  expected_by_.reset();
  state_log_.write(log::Level::info, options_.bind ? fmt::format("{} has a sender on {}", name_, options_.endpoint)
                                                   : fmt::format("{} is connected to {}", name_, options_.endpoint));
  set_connected(true);
}

void SourceReporter::hung_up(std::string_view cause) {
  if (leaving_) return;
  expected_by_.reset();
  error_log_.write(
      log::Level::warning,
      fmt::format("{}{} hung up; expected a ZeroMQ {} socket{}{}", options_.bind ? "a peer on " : "", options_.endpoint,
                  options_.subscribe ? "PUB" : "PUSH", cause.empty() ? "" : ", but ", cause));
}

void SourceReporter::lost(bool within_message) {
  if (within_message) observer_.message_cut_short();
  if (leaving_) return;
  const std::string text = options_.bind ? fmt::format("{} lost a sender on {}", name_, options_.endpoint)
                                         : fmt::format("{} lost {}; reconnecting", name_, options_.endpoint);
  state_log_.write(log::Level::warning, within_message ? text + ". Its last message was cut short" : text);
}

void SourceReporter::turned_away(std::size_t senders) {
  error_log_.write(log::Level::warning,
                   fmt::format("turned away a sender: {} has {} connections", options_.endpoint, senders));
}

void SourceReporter::unreachable(std::string_view cause) {
  if (!expected_by_ || std::chrono::steady_clock::now() < *expected_by_) return;
  expected_by_.reset();
  log::warning("{} cannot reach {}, and keeps trying: {}", name_, options_.endpoint, cause);
}

void SourceReporter::skipped(std::string_view cause) {
  observer_.message_refused();
  error_log_.write(log::Level::warning, fmt::format("ignored a message (too_large): {}", cause));
}

void SourceReporter::refused(std::string_view cause) {
  observer_.message_refused();
  error_log_.write(log::Level::error, fmt::format("closed the connection to {}{}: {}",
                                                  options_.bind ? "a sender on " : "", options_.endpoint, cause));
}

}  // namespace ringstream
