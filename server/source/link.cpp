#include "server/source/link.hpp"

#include "pipeline/thread_name.hpp"

namespace ringstream {

Link::Link(const SourceOptions& source, std::size_t index, Intake& intake, Metrics& metrics)
    : index_(index),
      intake_(intake),
      metrics_(metrics),
      socket_(SourceSocket::open(
          source, fmt::format("link {}", index),
          {.connection_changed = [this](bool up) { set_connected(up); },
           .message_refused = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::too_large)); },
           .message_cut_short = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::truncated)); }})),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Link::~Link() { request_stop(); }

void Link::request_stop() {
  if (thread_.request_stop()) socket_->wake();
}

template <typename Step>
void Link::guarded(Step step) {
  try {
    step();
  } catch (const std::exception& error) {
    error_log_.write(log::Level::error, fmt::format("receiving from {} failed: {}", endpoint(), error.what()));
  }
}

void Link::run(const std::stop_token& stop) {
  name_this_thread(fmt::format("link-{}", index_));
  while (!stop.stop_requested()) {
    guarded([&] {
      // Bounded, so that a flood cannot hide the connection's state.
      constexpr int burst = 256;
      for (int taken = 0; taken < burst && !stop.stop_requested() && receive_one();) ++taken;
      if (!socket_->wait(timeout_)) timeout_ = intake_.advance();
    });
  }
  intake_.stop_pausing();
  guarded([this] { take_what_has_arrived(); });
  set_connected(false);
}

void Link::take_what_has_arrived() {
  constexpr std::chrono::milliseconds grace{250};
  constexpr std::chrono::milliseconds silence{20};
  const auto give_up = Intake::Clock::now() + grace;
  for (auto heard = Intake::Clock::now(); Intake::Clock::now() < give_up;) {
    if (receive_one()) {
      heard = Intake::Clock::now();
    } else if (!socket_->wait(silence) && Intake::Clock::now() >= heard + silence) {
      return;
    }
  }
}

bool Link::receive_one() {
  std::optional<SourceMessage> message = socket_->receive();
  if (!message) return false;
  timeout_ = intake_.receive(index_, std::move(*message));
  return true;
}

void Link::set_connected(bool up) {
  if (std::exchange(connected_, up) == up) return;
  metrics_.link_changed(up);
  if (!up) intake_.link_lost();
}

}  // namespace ringstream
