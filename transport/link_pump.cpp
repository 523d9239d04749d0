#include "transport/link_pump.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/thread_name.hpp"

namespace ringstream {

void LinkPump::Line::wake() {
  const std::scoped_lock lock(mutex_);
  if (!pumps_.empty()) pumps_.front()->wake();
}

bool LinkPump::Line::join(LinkPump& pump) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(pumps_, &pump) == pumps_.end()) pumps_.push_back(&pump);
  return pumps_.front() == &pump;
}

void LinkPump::Line::leave(const LinkPump& pump) {
  const std::scoped_lock lock(mutex_);
  if (std::erase(pumps_, &pump) > 0 && !pumps_.empty()) pumps_.front()->wake();
}

LinkPump::LinkPump(SenderConnection& connection, Line& line, std::string name, std::function<void()> failed)
    : connection_(connection),
      line_(line),
      name_(std::move(name)),
      on_failure_(std::move(failed)),
      wake_event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wake_event_.valid()) throw IoError("there are too many open files");
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  } catch (const std::system_error& error) {
    throw IoError("there is no thread for it: {}", error.what());
  }
}

void LinkPump::check() const {
  if (has_failed_) std::rethrow_exception(failure_);
}

void LinkPump::wake() {
  if (wants_waking_.exchange(false)) eventfd_write(wake_event_.get(), 1);
}

void LinkPump::run(const std::stop_token& stop) {
  name_this_thread(name_);
  const std::stop_callback wake_on_stop(stop, [this] { eventfd_write(wake_event_.get(), 1); });
  try {
    while (!stop.stop_requested()) take_turn();
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  line_.leave(*this);
  if (!failure_) return;
  has_failed_ = true;
  on_failure_();
}

void LinkPump::take_turn() {
  last_turn_ = Clock::now();
  wants_waking_ = true;
  // One whose socket is full must not keep the others waiting.
  if (!connection_.has_written_all() || (line_.join(*this) && connection_.borrow())) line_.leave(*this);
  const bool again = connection_.write(false);
  connection_.settle();

  // Nothing signals an acknowledgement, so it is looked for.
  const int idle_milliseconds = connection_.awaits_acknowledgement() ? 5 : 500;
  std::array<pollfd, 2> watched{{{.fd = wake_event_.get(), .events = POLLIN}, connection_.interest()}};
  if (poll(watched.data(), watched.size(), again ? 0 : idle_milliseconds) <= 0) return;
  if (eventfd_t wakes = 0; watched[0].revents != 0) eventfd_read(wake_event_.get(), &wakes);
  if ((watched[1].revents & ~POLLOUT) != 0) connection_.read();
}

}  // namespace ringstream
