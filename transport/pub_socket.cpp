#include "transport/pub_socket.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/thread_name.hpp"
#include "protocol/text.hpp"
#include "transport/ipc.hpp"

namespace ringstream {
namespace {

tcp::Socket listen_for_subscribers(const std::string& endpoint) {
  const std::string name = endpoint + " for subscribers";
  const bool local = ipc::is_endpoint(endpoint);
  try {
    return local ? ipc::listen(endpoint, name) : tcp::listen(endpoint, name);
  } catch (const IoError&) {
    throw IoError("cannot publish on {}: the {} is in use; stop what holds it, or choose another with --publish",
                  endpoint, local ? "path" : "port");
  }
}

/// Patient, because a subscriber that is dropped while its network is down never learns that it must reconnect.
tcp::KeepAlive subscriber_keep_alive() {
  tcp::KeepAlive timing(std::chrono::minutes(18));
  timing.idle = 60;
  return timing;
}

/// From this size on, a message is worth sharing rather than copying.
constexpr std::size_t least_shared_bytes = std::size_t{32} << 10U;

SharedMessage share_as_message(std::span<const Buffer> parts) {
  WireMessage message{.storage = Buffer(std::make_shared<std::vector<Buffer>>(parts.begin(), parts.end()), {})};
  for (const Buffer& part : parts) message.parts.emplace_back(part.bytes());
  return std::make_shared<const WireMessage>(std::move(message));
}

}  // namespace

PubSocket::PubSocket(const std::string& endpoint, std::size_t backlog_limit)
    : backlog_limit_(backlog_limit),
      listener_(listen_for_subscribers(endpoint)),
      wake_event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wake_event_.valid()) throw IoError("cannot publish on {}: there are too many open files", endpoint);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::size_t PubSocket::subscribers() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<std::size_t>(
      std::ranges::count_if(peers_, [](const Peer& peer) { return peer.connection.ready(); }));
}

std::size_t PubSocket::backlog_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t longest = 0;
  for (const Peer& peer : peers_) longest = std::max(longest, peer.backlog.counts().message_bytes);
  return longest;
}

std::size_t PubSocket::send(std::span<const Buffer> parts) {
  const std::string_view topic = as_text(parts.front().bytes());
  std::size_t bytes = 0;
  for (const Buffer& part : parts) bytes += part.size();

  SharedMessage message;
  std::unique_lock lock(mutex_);
  // Parts may be slices of much larger memory, so no backlog may hold more than one shared message.
  const auto is_behind = [&](Peer& peer) {
    return peer.connection.wants(topic) && peer.backlog.counts().message_bytes >= least_shared_bytes;
  };
  const bool shares = bytes >= least_shared_bytes && std::ranges::none_of(peers_, is_behind);
  for (Peer& peer : peers_) {
    if (!peer.connection.wants(topic)) continue;
    const std::size_t backlog = peer.backlog.counts().message_bytes;
    // One message always fits.
    if (backlog == 0 || backlog + bytes <= backlog_limit_) {
      if (!message) message = shares ? share_as_message(parts) : copy_as_message(parts);
      peer.backlog.push(message);
    } else if (Clock::now() >= next_loss_warning_) {
      next_loss_warning_ = Clock::now() + std::chrono::seconds(10);
      log::warning("the subscriber at {} is {} bytes behind and loses messages", address_of(peer), backlog);
    }
  }
  lock.unlock();
  if (message && wants_waking_.exchange(false)) eventfd_write(wake_event_.get(), 1);
  return bytes;
}

void PubSocket::run(const std::stop_token& stop) {
  name_this_thread("subscribers");
  const std::stop_callback wake_on_stop(stop, [this] { eventfd_write(wake_event_.get(), 1); });
  while (!stop.stop_requested()) {
    wants_waking_ = true;
    wait_and_read(write_all() ? 0 : 500);
  }
  const auto give_up = Clock::now() + std::chrono::seconds(3);
  next_accept_ = Clock::time_point::max();
  while (Clock::now() < give_up) {
    const bool again = write_all();
    if (backlog_bytes() == 0) return;
    wait_and_read(again ? 0 : 20);
  }
}

bool PubSocket::write_all() {
  bool again = false;
  for_each_peer([&](SenderConnection& connection) {
    again |= connection.write(connection.ready());
    connection.settle();
  });
  return again;
}

void PubSocket::wait_and_read(int milliseconds) {
  watched_.assign({{.fd = wake_event_.get(), .events = POLLIN},
                   {.fd = Clock::now() >= next_accept_ ? listener_.descriptor.get() : -1, .events = POLLIN}});
  for (const Peer& peer : peers_) watched_.push_back(peer.connection.interest());
  if (poll(watched_.data(), watched_.size(), milliseconds) <= 0) return;

  if (eventfd_t wakes = 0; watched_[0].revents != 0) eventfd_read(wake_event_.get(), &wakes);
  std::size_t index = 2;
  for_each_peer([&](SenderConnection& connection) {
    if ((watched_[index++].revents & ~POLLOUT) == 0) return;
    const std::scoped_lock lock(mutex_);
    connection.read();
  });
  if (watched_[1].revents != 0) accept();
}

void PubSocket::accept() {
  if (std::optional<tcp::Socket> socket = tcp::accept(listener_)) {
    tcp::keep_alive(*socket, subscriber_keep_alive());
    const std::scoped_lock lock(mutex_);
    peers_.emplace_back(std::move(*socket));
  } else if (errno == EMFILE || errno == ENFILE) {
    // The listener would wake us without end.
    next_accept_ = Clock::now() + std::chrono::milliseconds(500);
  }
}

void PubSocket::for_each_peer(const std::function<void(SenderConnection&)>& step) {
  // A long backlog takes time to free, which is done outside the lock.
  std::list<Peer> gone;
  for (auto next = peers_.begin(); next != peers_.end();) {
    const auto peer = next++;
    try {
      step(peer->connection);
    } catch (const Error& error) {
      if (dynamic_cast<const InputError*>(&error) != nullptr) {
        refusal_log_.write(log::Level::warning,
                           fmt::format("turned away the subscriber at {}: {}", address_of(*peer), error.what()));
      }
      const std::scoped_lock lock(mutex_);
      gone.splice(gone.end(), peers_, peer);
    }
  }
}

std::string PubSocket::address_of(const Peer& peer) const {
  if (ipc::is_endpoint(endpoint())) return "this machine";
  const std::string& far_end = peer.connection.socket().endpoint;
  const std::size_t host = far_end.rfind('/') + 1;
  return far_end.substr(host, far_end.rfind(':') - host);
}

}  // namespace ringstream
