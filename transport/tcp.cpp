#include "transport/tcp.hpp"

#include <ifaddrs.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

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

constexpr std::string_view tcp_scheme = "tcp://";

std::optional<std::string> address_of_interface(const std::string& name, int family) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> interfaces(first, freeifaddrs);
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    std::array<char, NI_MAXHOST> host{};
    if (one->ifa_name == name && one->ifa_addr != nullptr && one->ifa_addr->sa_family == family &&
        getnameinfo(one->ifa_addr, family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), host.data(),
                    host.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return host.data();
    }
  }
  return std::nullopt;
}

/// Of "HOST:PORT". As in ZeroMQ, only an address in brackets is IPv6, `*` stands for any address or port, and an
/// address of this machine, which `AI_PASSIVE` asks for, may be given by its interface's name.
Resolved resolve(std::string_view address, int flags, int family = AF_INET) {
  const std::size_t colon = address.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return {.failure = "it is malformed"};
  std::string host(address.substr(0, colon));
  const std::string port(address.ends_with(":*") ? "0" : address.substr(colon + 1));
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    family = AF_INET6;
  }
  if (host == "*") host = family == AF_INET6 ? "::" : "0.0.0.0";
  if ((flags & AI_PASSIVE) != 0) host = address_of_interface(host, family).value_or(host);
  // The C library takes a zone's name only for a link-local address.
  if (const std::size_t zone = host.rfind('%') + 1; zone > 0) {
    if (const unsigned index = if_nametoindex(host.substr(zone).c_str()))
      host.replace(zone, host.size(), std::to_string(index));
  }

  const addrinfo wanted{
      .ai_flags = AI_NUMERICSERV | AI_V4MAPPED | flags, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found))
    return {.failure = gai_strerror(error)};
  return {.address = {found, freeaddrinfo}};
}

/// Of "tcp://LOCAL:PORT;HOST:PORT", in which `local` may be left out.
struct Route {
  std::string_view local;
  std::string_view remote;
};

Route route_of(std::string_view endpoint) {
  if (!endpoint.starts_with(tcp_scheme)) return {};
  endpoint.remove_prefix(tcp_scheme.size());
  const std::size_t semicolon = endpoint.find(';');
  if (semicolon == std::string_view::npos) return {.remote = endpoint};
  return {.local = endpoint.substr(0, semicolon), .remote = endpoint.substr(semicolon + 1)};
}

void bind_local_end(const Descriptor& socket, std::string_view local, int family) {
  const auto [address, failure] = resolve(local, AI_PASSIVE, family);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address && bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0) return;
  const std::string cause = address ? system_error_text(errno) : std::string(failure);
  throw IoError("cannot connect from {}: {}", local, cause);
}

Descriptor socket_for(const addrinfo& address) {
  return Descriptor(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

}  // namespace

Socket listen(const std::string& endpoint, const std::string& name) {
  const auto unusable = [&](std::string_view cause) {
    return InputError("cannot bind {}: {}; expected tcp://ADDRESS:PORT with an address of this machine", name, cause);
  };
  const Route route = route_of(endpoint);
  const auto [address, failure] = resolve(route.local.empty() ? route.remote : "", AI_PASSIVE);
  if (!address) throw unusable(failure);
  Descriptor socket = socket_for(*address);
  if (!socket.valid()) throw unusable(system_error_text(errno));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) throw IoError("cannot bind {}: the port is in use", name);
    throw unusable(system_error_text(errno));
  }
  std::string bound = endpoint_by(getsockname, socket);
  return {std::move(socket), std::move(bound)};
}

std::optional<Socket> accept(const Socket& listener) {
  Descriptor socket(accept4(listener.descriptor.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket.valid()) return std::nullopt;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  std::string peer = endpoint_by(getpeername, socket);
  return Socket{std::move(socket), std::move(peer)};
}

bool may_be_connected_to(const std::string& endpoint) {
  const std::string_view remote = route_of(endpoint).remote;
  return !remote.empty() && std::ranges::all_of(remote, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view(".-_:[]%").find(letter) != std::string_view::npos;
  });
}

bool names_its_host(const std::string& endpoint) {
  return endpoint.starts_with(tcp_scheme) && !resolve(route_of(endpoint).remote, AI_NUMERICHOST).address;
}

Socket begin_connecting(const std::string& endpoint) {
  const Route route = route_of(endpoint);
  const auto [address, failure] = resolve(route.remote, 0);
  if (!address) throw IoError("{}", failure);
  Descriptor socket = socket_for(*address);
  if (socket.valid() && !route.local.empty()) bind_local_end(socket, route.local, address->ai_family);
  if (!socket.valid() || (connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
    throw IoError("{}", system_error_text(errno));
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

void keep_little_unsent_if_local(const Socket& socket) {
  const auto host_of = [](const std::string& endpoint) { return endpoint.substr(0, endpoint.rfind(':')); };
  if (host_of(endpoint_by(getsockname, socket.descriptor)) != host_of(socket.endpoint)) return;
  constexpr int unsent_bytes = 128 << 10;
  set_option(socket.descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, unsent_bytes);
}

void acknowledge_now(const Socket& socket) { set_option(socket.descriptor, IPPROTO_TCP, TCP_QUICKACK, 1); }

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
