#include "server/publish/pub_socket.hpp"

#include <zmq.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "protocol/text.hpp"
#include "protocol/zmtp.hpp"

namespace ringstream {
namespace {

/// Bytes that ZeroMQ has yet to write to one subscriber. Its I/O thread counts them down.
using BacklogCounter = std::shared_ptr<std::atomic<std::size_t>>;

struct LentMessage {
  Buffer bytes;
  BacklogCounter backlog;
};

void return_lent_message(void* /*data*/, void* hint) {
  const std::unique_ptr<LentMessage> lent(static_cast<LentMessage*>(hint));
  *lent->backlog -= lent->bytes.size();
}

struct SubscriberConnection {
  std::string address;
  zmtp::SubscriberSession session{zmtp::Sender::pub};
  BacklogCounter backlog = std::make_shared<std::atomic<std::size_t>>(0);
};

}  // namespace

class PubSocket::Connections {
 public:
  Connections(const std::string& endpoint, std::size_t backlog_limit) : backlog_limit_(backlog_limit) {
    bind(endpoint);
    wake_receiver_.bind("inproc://wake");
    wake_sender_.set(zmq::sockopt::linger, 0);
    wake_sender_.connect("inproc://wake");
    listener_ = std::jthread(
        [this, signal = socket_.get(zmq::sockopt::fd)](const std::stop_token& stop) { listen(stop, signal); });
  }

  ~Connections() {
    listener_.request_stop();
    zmq_send(wake_sender_.handle(), "", 0, ZMQ_DONTWAIT);
  }

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

  std::size_t subscribers() {
    const std::scoped_lock lock(mutex_);
    return static_cast<std::size_t>(
        std::ranges::count_if(peers_, [](const auto& peer) { return peer.second.session.ready(); }));
  }

  std::size_t longest_backlog() {
    const std::scoped_lock lock(mutex_);
    std::size_t longest = 0;
    for (const auto& [id, peer] : peers_) longest = std::max<std::size_t>(longest, *peer.backlog);
    return longest;
  }

  void publish(std::span<const Buffer> parts) {
    const std::string_view topic = as_text(parts.front().bytes());
    const std::scoped_lock lock(mutex_);
    Buffer message;
    for (const auto& [id, peer] : peers_) {
      if (!peer.session.wants(topic)) continue;
      if (message.empty()) message = zmtp::framed(parts);
      if (has_room(peer, message.size())) {
        write(id, peer, message);
      } else if (std::chrono::steady_clock::now() >= next_loss_warning_) {
        next_loss_warning_ = std::chrono::steady_clock::now() + std::chrono::seconds(10);
        log::warning("the subscriber at {} is {} bytes behind and loses messages", peer.address, peer.backlog->load());
      }
    }
    // Sending uses up the signal that the listener waits for.
    if (!message.empty() && !read_input()) zmq_send(wake_sender_.handle(), "", 0, ZMQ_DONTWAIT);
  }

 private:
  void bind(const std::string& endpoint) {
    constexpr int linger_milliseconds = 3000;
    socket_.set(zmq::sockopt::sndhwm, 0);
    socket_.set(zmq::sockopt::rcvhwm, 64);
    socket_.set(zmq::sockopt::linger, linger_milliseconds);
    socket_.set(zmq::sockopt::tcp_keepalive, 1);
    socket_.set(zmq::sockopt::tcp_keepalive_idle, 60);
    socket_.set(zmq::sockopt::ipv6, endpoint.find('[') != std::string::npos);
    try {
      socket_.bind(endpoint);
    } catch (const zmq::error_t& error) {
      if (error.num() == EADDRINUSE) {
        throw IoError("cannot publish on {}: the port is in use; stop what holds it, or choose another with --publish",
                      endpoint);
      }
      throw InputError("cannot publish on {}: {}; expected an address of this machine", endpoint, error.what());
    }
    endpoint_ = socket_.get(zmq::sockopt::last_endpoint);
  }

  void listen(const std::stop_token& stop, zmq::fd_t signal) {
    name_this_thread("subscribers");
    std::array<zmq_pollitem_t, 2> items{
        {{wake_receiver_.handle(), 0, ZMQ_POLLIN, 0}, {nullptr, signal, ZMQ_POLLIN, 0}}};
    while (!stop.stop_requested()) {
      std::unique_lock lock(mutex_);
      const bool all_read = read_input();
      lock.unlock();
      if (!all_read) {
        // A peer that floods must leave the lock to the publisher.
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        continue;
      }
      zmq_poll(items.data(), static_cast<int>(items.size()), -1);
      while (zmq_recv(wake_receiver_.handle(), nullptr, 0, ZMQ_DONTWAIT) >= 0) continue;
    }
  }

  // The rest needs `mutex_`.

  /// One message always fits.
  [[nodiscard]] bool has_room(const SubscriberConnection& peer, std::size_t bytes) const {
    const std::size_t backlog = *peer.backlog;
    return backlog == 0 || backlog + bytes <= backlog_limit_;
  }

  /// An empty message closes the connection. False if that is gone.
  bool route(const std::string& id, zmq::message_t message) {
    while (zmq_send(socket_.handle(), id.data(), id.size(), ZMQ_DONTWAIT | ZMQ_SNDMORE) < 0) {
      if (zmq_errno() != EINTR) return false;
    }
    while (zmq_msg_send(message.handle(), socket_.handle(), ZMQ_DONTWAIT) < 0) {
      if (zmq_errno() != EINTR) return false;
    }
    return true;
  }

  bool write(const std::string& id, const SubscriberConnection& peer, const Buffer& bytes) {
    *peer.backlog += bytes.size();
    return route(id, {bytes.data(), bytes.size(), return_lent_message, new LentMessage{bytes, peer.backlog}});
  }

  bool receive(zmq::message_t& part) {
    while (zmq_msg_recv(part.handle(), socket_.handle(), ZMQ_DONTWAIT) < 0) {
      if (zmq_errno() != EINTR) return false;
    }
    return true;
  }

  /// False if more is waiting.
  bool read_input() {
    constexpr int burst = 16;
    for (int taken = 0; taken < burst; ++taken) {
      zmq::message_t id;
      zmq::message_t data;
      if (!receive(id) || !receive(data)) return true;
      if (data.empty()) {
        connect_or_disconnect(id.to_string(), data);
      } else {
        answer(id.to_string(), data.to_string_view());
      }
    }
    return false;
  }

  /// A STREAM socket tells of both alike.
  void connect_or_disconnect(const std::string& id, const zmq::message_t& notice) {
    if (peers_.erase(id) > 0) return;
    const char* const address = zmq_msg_gets(notice.handle(), "Peer-Address");
    SubscriberConnection peer{.address = address != nullptr ? address : "this machine"};
    if (write(id, peer, Buffer::copy_of(bytes_of(zmtp::greeting())))) peers_.emplace(id, std::move(peer));
  }

  void answer(const std::string& id, std::string_view input) {
    const auto found = peers_.find(id);
    if (found == peers_.end()) return;
    SubscriberConnection& peer = found->second;
    try {
      const bool in_handshake = !peer.session.ready();
      const std::string reply = peer.session.take(input);
      const bool due = !reply.empty() && (in_handshake || has_room(peer, reply.size()));
      if (due) write(id, peer, Buffer::copy_of(bytes_of(reply)));
    } catch (const InputError& error) {
      refusal_log_.write(log::Level::warning,
                         fmt::format("turned away the subscriber at {}: {}", peer.address, error.what()));
      peers_.erase(found);
      route(id, {});
    }
  }

  const std::size_t backlog_limit_;
  std::string endpoint_;
  log::Throttle refusal_log_;
  zmq::context_t context_{1};
  zmq::socket_t wake_receiver_{context_, zmq::socket_type::pair};

  std::mutex mutex_;
  zmq::socket_t socket_{context_, zmq::socket_type::stream};
  zmq::socket_t wake_sender_{context_, zmq::socket_type::pair};
  /// By the STREAM socket's routing id.
  std::map<std::string, SubscriberConnection> peers_;
  std::chrono::steady_clock::time_point next_loss_warning_;
  std::jthread listener_;
};

PubSocket::PubSocket(const std::string& endpoint, std::size_t backlog_limit)
    : connections_(std::make_unique<Connections>(endpoint, backlog_limit)) {}

PubSocket::~PubSocket() = default;

const std::string& PubSocket::endpoint() const { return connections_->endpoint(); }

std::size_t PubSocket::subscribers() const { return connections_->subscribers(); }

std::size_t PubSocket::backlog_bytes() const { return connections_->longest_backlog(); }

std::size_t PubSocket::send(std::span<const Buffer> parts) {
  connections_->publish(parts);
  std::size_t bytes = 0;
  for (const Buffer& part : parts) bytes += part.size();
  return bytes;
}

}  // namespace ringstream
