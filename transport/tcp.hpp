#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/descriptor.hpp"

namespace ringstream::tcp {

/// A socket that never blocks, with "tcp://ADDRESS:PORT" of its own end if it listens, else of the far end.
struct Socket {
  Descriptor descriptor;
  std::string endpoint;
};

/// `name` is for errors. Throws `IoError` if the address is in use, and `InputError` if it is unusable.
Socket listen(const std::string& endpoint, const std::string& name);
/// Nothing if nobody waits.
std::optional<Socket> accept(const Socket& listener);

/// It has a host's name or address, rather than something like `*`.
bool may_be_connected_to(const std::string& endpoint);
/// If so, `begin_connecting` waits for a name server.
bool names_its_host(const std::string& endpoint);
/// Throws `IoError` with the bare cause if the host is unknown or refuses at once. Other failures show when the socket
/// is used.
Socket begin_connecting(const std::string& endpoint);

/// In seconds. Makes an idle connection fail `timeout` after the far machine's last answer, since a machine that loses
/// power closes nothing.
struct KeepAlive {
  static constexpr int probes = 3;

  explicit KeepAlive(std::chrono::seconds timeout = std::chrono::seconds(25));

  int interval;
  int idle;
};

void keep_alive(const Socket& socket, KeepAlive timing = KeepAlive());
/// Makes `poll` wait until so many bytes have come, or the connection has ended.
void readable_from(const Socket& socket, std::size_t bytes);
/// For a peer on this machine. What waits unsent in the kernel is sent by the receiver's core, as that makes room for
/// it, so a receiver that is the limit would get slower still.
void keep_little_unsent_if_local(const Socket& socket);
/// Of all that has arrived.
void acknowledge_now(const Socket& socket);
/// Bytes that were written and that the far machine has not acknowledged. It still holds once the connection has
/// failed.
std::optional<std::size_t> unacknowledged_bytes(const Socket& socket);
/// The far machine has left several tries over some seconds unanswered. One whose program merely stalls does answer.
bool unanswered(const Socket& socket);
/// All that has arrived on a connection that is someone else's. Nothing if it is not TCP.
std::optional<std::uint64_t> received_bytes(int descriptor);
/// Makes closing discard what is unsent.
void abandon(const Socket& socket);

}  // namespace ringstream::tcp
