#include "transport/source_socket.hpp"

#include "transport/receivers.hpp"

namespace ringstream {

std::unique_ptr<SourceSocket> SourceSocket::open(const SourceOptions& options, const std::string& name,
                                                 const Observer& observer) {
  return (options.through_libzmq ? make_zmq_source : make_direct_source)(options, name, observer);
}

}  // namespace ringstream
