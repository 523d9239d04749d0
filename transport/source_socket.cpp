#include "transport/source_socket.hpp"

#include <algorithm>
#include <cctype>

#include "protocol/zmtp_pull.hpp"
#include "transport/source_connection.hpp"

namespace ringstream {

bool can_receive_directly(const SourceOptions& options) {
  // With a semicolon, libzmq takes a local address too. It also refuses what cannot be a host, such as `*`.
  const auto of_address = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(".-_:[]%").find(static_cast<char>(letter)) != std::string::npos;
  };
  const bool plain_tcp =
      options.endpoint.starts_with("tcp://") && std::ranges::all_of(options.endpoint.substr(6), of_address);
  return plain_tcp && !options.bind && !options.subscribe;
}

SourceSocket::SourceSocket(SourceOptions options, std::string name, Observer observer)
    : options_(std::move(options)), name_(std::move(name)), observer_(std::move(observer)) {
  const bool direct = options_.allocate && can_receive_directly(options_);
  connection_ = (direct ? make_direct_source : make_zmq_source)(options_, name_, observer_);
  endpoint_ = connection_->endpoint();
}

SourceSocket::~SourceSocket() = default;

std::optional<SourceMessage> SourceSocket::receive() {
  try {
    return connection_->receive();
  } catch (const zmtp::OtherProtocol& error) {
    leave_to_libzmq(error.what());
    return std::nullopt;
  }
}

bool SourceSocket::wait(std::optional<Duration> timeout) {
  try {
    return connection_->wait(timeout);
  } catch (const zmtp::OtherProtocol& error) {
    leave_to_libzmq(error.what());
    return false;
  }
}

void SourceSocket::look() { connection_->look(); }

std::uint64_t SourceSocket::arrived_bytes() const { return connection_->arrived_bytes(); }

void SourceSocket::wake() {
  const std::scoped_lock lock(replacing_);
  connection_->wake();
}

void SourceSocket::leave_to_libzmq(std::string_view cause) {
  log::info("{} reads {} through libzmq, because {}", name_, endpoint_, cause);
  const std::scoped_lock lock(replacing_);
  connection_ = make_zmq_source(options_, name_, observer_);
  // The last one may have been woken without noticing.
  connection_->wake();
}

}  // namespace ringstream
