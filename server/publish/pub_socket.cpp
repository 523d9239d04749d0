#include "server/publish/pub_socket.hpp"

#include <zmq.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "core/log.hpp"

namespace ringstream {
namespace {

/// A part that ZeroMQ holds until the last subscriber has taken it.
struct LentPart {
  Buffer part;
  std::atomic<std::size_t>& backlog_bytes;
};

void return_lent_part(void* /*data*/, void* hint) {
  const std::unique_ptr<LentPart> lent(static_cast<LentPart*>(hint));
  lent->backlog_bytes -= lent->part.size();
}

zmq::message_t as_zmq_part(const Buffer& part, std::atomic<std::size_t>& backlog_bytes) {
  constexpr std::size_t cheaper_to_copy = 1024;
  if (part.size() <= cheaper_to_copy) return {part.data(), part.size()};
  backlog_bytes += part.size();
  return {part.data(), part.size(), return_lent_part, new LentPart{part, backlog_bytes}};
}

}  // namespace

struct PubSocket::Binding {
  zmq::context_t context{1};
  zmq::socket_t socket{context, zmq::socket_type::pub};
};

PubSocket::PubSocket(std::string endpoint, std::size_t backlog_limit, std::size_t message_bytes)
    : endpoint_(std::move(endpoint)), backlog_limit_(backlog_limit), message_bytes_(message_bytes) {
  bind();
}

PubSocket::~PubSocket() = default;

void PubSocket::bind() {
  constexpr std::size_t fewest_messages = 16;
  constexpr std::size_t most_messages = 1U << 30U;
  constexpr int linger_milliseconds = 3000;
  constexpr std::int64_t longest_subscription = 4096;
  auto binding = std::make_unique<Binding>();
  zmq::socket_t& socket = binding->socket;
  socket.set(zmq::sockopt::sndhwm,
             static_cast<int>(std::clamp(backlog_limit_ / message_bytes_, fewest_messages, most_messages)));
  socket.set(zmq::sockopt::linger, linger_milliseconds);
  socket.set(zmq::sockopt::maxmsgsize, longest_subscription);
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 60);
  socket.set(zmq::sockopt::ipv6, endpoint_.find('[') != std::string::npos);
  try {
    socket.bind(endpoint_);
  } catch (const zmq::error_t& error) {
    if (error.num() == EADDRINUSE) {
      throw IoError("cannot publish on {}: the port is in use; stop what holds it, or choose another with --publish",
                    endpoint_);
    }
    throw InputError("cannot publish on {}: {}; expected an address of this machine", endpoint_, error.what());
  }
  endpoint_ = socket.get(zmq::sockopt::last_endpoint);
  binding_ = std::move(binding);
}

std::size_t PubSocket::send(std::span<const Buffer> parts) {
  std::size_t bytes = 0;
  std::vector<zmq::message_t> message;
  message.reserve(parts.size());
  for (const Buffer& part : parts) {
    bytes += part.size();
    message.push_back(as_zmq_part(part, backlog_bytes_));
  }
  if (binding_ && bytes > 2 * message_bytes_ && backlog_bytes_ > 2 * std::max(backlog_limit_, bytes)) {
    log::warning("a subscriber is {} MB behind, on messages larger than foreseen: all subscribers must reconnect",
                 backlog_bytes_ / 1'000'000);
    message_bytes_ = bytes;
    binding_->socket.set(zmq::sockopt::linger, 0);
    binding_ = nullptr;
  }
  if (!binding_) bind();

  for (zmq::message_t& part : message) {
    const int flags = ZMQ_DONTWAIT | (&part == &message.back() ? 0 : ZMQ_SNDMORE);
    while (zmq_msg_send(part.handle(), binding_->socket.handle(), flags) < 0) {
      if (zmq_errno() != EINTR) throw IoError("cannot publish on {}: {}", endpoint_, zmq_strerror(zmq_errno()));
    }
  }
  return bytes;
}

}  // namespace ringstream
