#include "transport/source_socket.hpp"

#include "transport/source_connection.hpp"

namespace ringstream {

SourceSocket::SourceSocket(const SourceOptions& options, const std::string& name, const Observer& observer)
    : connection_((options.through_libzmq ? make_zmq_source : make_direct_source)(options, name, observer)) {}

SourceSocket::~SourceSocket() = default;

const std::string& SourceSocket::endpoint() const { return connection_->endpoint(); }

std::optional<SourceMessage> SourceSocket::receive() { return connection_->receive(); }

bool SourceSocket::wait(std::optional<Duration> timeout) { return connection_->wait(timeout); }

void SourceSocket::look() { connection_->look(); }

void SourceSocket::wake() { connection_->wake(); }

std::uint64_t SourceSocket::arrived_bytes() const { return connection_->arrived_bytes(); }

}  // namespace ringstream
