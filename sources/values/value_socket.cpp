#include "sources/values/value_socket.hpp"

#include <zmq.hpp>

#include <thread>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "sources/values/value_message.hpp"

namespace ringstream {

struct ValueSocket::State {
  zmq::context_t context;
  zmq::socket_t socket;
  std::thread thread;

  void run(const std::function<void(std::string_view)>& receive);
};

void ValueSocket::State::run(const std::function<void(std::string_view)>& receive) {
  name_this_thread("values");
  log::Throttle throttle;
  while (true) {
    try {
      zmq::message_t part;
      if (socket.recv(part) && !part.more()) receive(part.to_string_view());
    } catch (const zmq::error_t& error) {
      if (error.num() == EINTR) continue;
      if (error.num() != ETERM) log::error("the socket for values has failed: {}", error.what());
      return;
    } catch (const std::exception& error) {
      throttle.write(log::Level::warning, fmt::format("a message of values is ignored: {}", error.what()));
    }
  }
}

ValueSocket::ValueSocket(const ValueSocketOptions& options, std::function<void(std::string_view)> receive)
    : state_(std::make_unique<State>()) {
  constexpr int queued_messages = 256;
  constexpr int silent_seconds = 10;
  zmq::socket_t& socket = state_->socket;
  socket = zmq::socket_t(state_->context, options.subscribe ? zmq::socket_type::sub : zmq::socket_type::pull);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::ipv6, options.endpoint.find('[') != std::string::npos);
  socket.set(zmq::sockopt::rcvhwm, queued_messages);
  // ZeroMQ drops the peer of a longer message for good, so one that is merely too long is let in and refused by name.
  socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(16 * ValueMessage::most_bytes));
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, silent_seconds);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, silent_seconds);
  if (options.subscribe) socket.set(zmq::sockopt::subscribe, "");
  try {
    if (options.bind) {
      socket.bind(options.endpoint);
    } else {
      socket.connect(options.endpoint);
    }
  } catch (const zmq::error_t& error) {
    if (error.num() == EADDRINUSE)
      throw IoError("cannot listen for values at {}: the port is in use", options.endpoint);
    throw InputError("values_source '{}': {}; expected an endpoint such as tcp://127.0.0.1:5601", options.endpoint,
                     error.what());
  }
  state_->thread = std::thread([state = state_.get(), receive = std::move(receive)] { state->run(receive); });
}

ValueSocket::~ValueSocket() {
  state_->context.shutdown();
  state_->thread.join();
}

}  // namespace ringstream
