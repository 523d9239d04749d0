#include "transport/tcp.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <system_error>

#include "core/errors.hpp"

namespace ringstream::tcp {
namespace {

template <typename Value>
void set_option(const Descriptor& socket, int level, int name, Value value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// `ask` is `getsockname` or `getpeername`.
std::string endpoint_by(int (*ask)(int, sockaddr*, socklen_t*), const Descriptor& socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket.get(), address, &length) != 0 || getnameinfo(address, length, host.data(), host.size(), port.data(),
                                                              port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "an unknown address";
  }
  return storage.ss_family == AF_INET6 ? fmt::format("tcp://[{}]:{}", host.data(), port.data())
                                       : fmt::format("tcp://{}:{}", host.data(), port.data());
}

struct Resolved {
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> address{nullptr, freeaddrinfo};
  /// Why there is no address.
  std::string_view failure;
};

/// As in ZeroMQ, only an address in brackets is IPv6, and `*` stands for any address or port.
Resolved resolve(const std::string& endpoint) {
  constexpr std::string_view scheme = "tcp://";
  const std::size_t colon = endpoint.rfind(':');
  if (!endpoint.starts_with(scheme) || colon <= scheme.size()) return {.failure = "it is malformed"};
  std::string host = endpoint.substr(scheme.size(), colon - scheme.size());
  const std::string port = endpoint.ends_with(":*") ? "0" : endpoint.substr(colon + 1);
  const bool ipv6 = host.starts_with('[') && host.ends_with(']');
  if (ipv6) host = host.substr(1, host.size() - 2);
  if (host == "*") host = "0.0.0.0";

  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_family = ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found))
    return {.failure = gai_strerror(error)};
  return {.address = {found, freeaddrinfo}};
}

Descriptor socket_for(const addrinfo& address) {
  return Descriptor(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

}  // namespace

Socket listen(const std::string& endpoint, const std::string& purpose) {
  const auto unusable = [&](std::string_view cause) {
    return InputError("cannot bind {} for {}: {}; expected tcp://ADDRESS:PORT with an address of this machine",
                      endpoint, purpose, cause);
  };
  const auto [address, failure] = resolve(endpoint);
  if (!address) throw unusable(failure);
  Descriptor socket = socket_for(*address);
  if (socket.get() < 0) throw unusable(std::generic_category().message(errno));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) throw IoError("cannot bind {} for {}: the port is in use", endpoint, purpose);
    throw unusable(std::generic_category().message(errno));
  }
  std::string bound = endpoint_by(getsockname, socket);
  return {std::move(socket), std::move(bound)};
}

std::optional<Socket> accept(const Socket& listener) {
  Descriptor socket(accept4(listener.descriptor.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.get() < 0) return std::nullopt;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  std::string peer = endpoint_by(getpeername, socket);
  return Socket{std::move(socket), std::move(peer)};
}

Socket begin_connecting(const std::string& endpoint) {
  const auto [address, failure] = resolve(endpoint);
  if (!address) throw IoError("{}", failure);
  Descriptor socket = socket_for(*address);
  if (socket.get() < 0 || (connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
    throw IoError("{}", std::generic_category().message(errno));
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return Socket{std::move(socket), endpoint};
}

KeepAlive::KeepAlive(std::chrono::seconds timeout)
    : interval(std::max(1, static_cast<int>(timeout.count()) / 5)),
      idle(std::max(1, static_cast<int>(timeout.count()) - probes * interval)) {}

void keep_alive(const Socket& socket, KeepAlive timing) {
  set_option(socket.descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket.descriptor, IPPROTO_TCP, TCP_KEEPIDLE, timing.idle);
  set_option(socket.descriptor, IPPROTO_TCP, TCP_KEEPINTVL, timing.interval);
  set_option(socket.descriptor, IPPROTO_TCP, TCP_KEEPCNT, KeepAlive::probes);
}

void readable_from(const Socket& socket, std::size_t bytes) {
  set_option(socket.descriptor, SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(bytes));
}

std::optional<std::size_t> unacknowledged_bytes(const Socket& socket) {
  int bytes = 0;
  if (ioctl(socket.descriptor.get(), SIOCOUTQ, &bytes) != 0) return std::nullopt;
  return static_cast<std::size_t>(bytes);
}

bool unanswered(const Socket& socket) {
  constexpr int tries = 3;
  constexpr std::uint32_t milliseconds = 3000;
  tcp_info info{};
  socklen_t length = sizeof info;
  return getsockopt(socket.descriptor.get(), IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         (info.tcpi_retransmits >= tries || info.tcpi_probes >= tries) && info.tcpi_last_ack_recv >= milliseconds;
}

std::optional<std::uint64_t> received_bytes(int descriptor) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return std::nullopt;
  return info.tcpi_bytes_received;
}

void abandon(const Socket& socket) {
  set_option(socket.descriptor, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

}  // namespace ringstream::tcp
