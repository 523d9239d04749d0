#pragma once

#include "transport/tcp.hpp"

/// ZeroMQ's "ipc://PATH" and "ipc://@NAME": Unix sockets, for which the functions of `tcp` serve too once they are
/// open.
namespace ringstream::ipc {

bool is_endpoint(const std::string& endpoint);
/// The path is not too long.
bool may_be_connected_to(const std::string& endpoint);

/// As in `tcp`. It takes the place of a socket that nobody listens on, and for "ipc://*" makes up a name.
tcp::Socket listen(const std::string& endpoint, const std::string& name);
/// As in `tcp`.
tcp::Socket begin_connecting(const std::string& endpoint);

}  // namespace ringstream::ipc
