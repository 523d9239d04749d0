#include "server/source/link.hpp"

#include "core/thread_name.hpp"
#include "server/detector/detector_watch.hpp"
#include "transport/departure.hpp"

namespace ringstream {

Link::Link(const SourceOptions& source, std::size_t index, Intake& intake, SharingGuard& guard, DetectorWatch& detector,
           Metrics& metrics)
    : index_(index),
      intake_(intake),
      guard_(guard),
      detector_(detector),
      metrics_(metrics),
      socket_(SourceSocket::open(
          source, fmt::format("link {}", index),
          {.connection_changed = [this](bool up) { set_connected(up); },
           .message_refused = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::too_large)); },
           .message_cut_short = [this] { metrics_.message_ignored(name_of(BadMessage::Reason::truncated)); },
           .copy_met = [this](const std::string& detector) { meet_copy(detector); }})),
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
  const auto goes_on = [&] { return !stop.stop_requested() && !guard_.must_leave(); };
  while (goes_on()) {
    guarded([&] {
      // Bounded, so that a flood cannot hide the connection's state.
      constexpr int burst = 256;
      for (int taken = 0; taken < burst && goes_on() && receive_one();) ++taken;
      // Silence can be a sign of sharing too, and another link may have found one.
      constexpr Intake::Clock::duration guard_interval = std::chrono::milliseconds(100);
      if (socket_->wait(std::min(timeout_.value_or(guard_interval), guard_interval))) return;
      timeout_ = intake_.advance();
      guard_.advance();
    });
  }
  intake_.stop_pausing();
  guarded([&] { guard_.must_leave() ? leave(stop) : take_what_has_arrived(); });
  set_connected(false);
}

void Link::leave(const std::stop_token& stop) {
  const bool in_a_gap = leave_in_a_gap(
      *socket_, [this](SourceMessage message) { guarded([&] { intake_.receive(index_, std::move(message)); }); },
      [&] { return stop.stop_requested() || guard_.must_hurry(); });
  if (guard_.link_left(in_a_gap)) intake_.shut_down();
}

void Link::take_what_has_arrived() {
  constexpr std::chrono::milliseconds grace{250};
  constexpr std::chrono::milliseconds silence{20};
  const auto give_up = Intake::Clock::now() + grace;
  for (auto heard = Intake::Clock::now(); Intake::Clock::now() < give_up;) {
    if (receive_one()) {
      heard = Intake::Clock::now();
    } else if (!socket_->wait(silence) && Intake::Clock::now() >= heard + silence) {
      break;
    }
  }
  if (!guard_.in_doubt()) return;
  for (SourceMessage& message : socket_->leave()) intake_.receive(index_, std::move(message));
}

bool Link::receive_one() {
  std::optional<SourceMessage> message = socket_->receive();
  if (!message) return false;
  timeout_ = intake_.receive(index_, std::move(*message));
  return true;
}

void Link::meet_copy(const std::string& detector) {
  guard_.source_is_a_copy();
  if (!detector.empty()) detector_.suggest(detector);
}

void Link::set_connected(bool up) {
  if (std::exchange(connected_, up) == up) return;
  metrics_.link_changed(up);
  if (up || guard_.must_leave()) return;
  guard_.link_lost();
  intake_.link_lost(metrics_.connected_links() == 0);
}

}  // namespace ringstream
