#pragma once

#include "transport/source_socket.hpp"

namespace ringstream {

/// Through libzmq, with an I/O thread of its own.
std::unique_ptr<SourceSocket> make_zmq_source(const SourceOptions& options, const std::string& name,
                                              const SourceSocket::Observer& observer);

/// Reads the connections itself, on the caller's thread.
std::unique_ptr<SourceSocket> make_direct_source(const SourceOptions& options, const std::string& name,
                                                 const SourceSocket::Observer& observer);

}  // namespace ringstream
