#pragma once

#include <optional>
#include <string>

#include "transport/source_socket.hpp"

namespace ringstream {

/// A socket that a DECTRIS detector binds. Its API is on the same host.
struct StreamPort {
  std::string host;
  /// The API's name for the stream that this port carries.
  std::string format;
};

/// Nothing for any other source. That includes one on loopback, which is a simulator, a relay or a tunnel.
std::optional<StreamPort> stream_port_of(const SourceOptions& source);

}  // namespace ringstream
