#include "transport/ipc.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <system_error>

#include "core/errors.hpp"

namespace ringstream::ipc {
namespace {

constexpr std::string_view ipc_scheme = "ipc://";
constexpr std::size_t path_at = offsetof(sockaddr_un, sun_path);

struct LocalAddress {
  /// Binding one with an empty path makes the kernel choose an abstract name.
  explicit LocalAddress(std::string_view path) : length(static_cast<socklen_t>(path_at + path.size())) {
    std::ranges::copy(path, std::begin(bytes.sun_path));
    if (path.starts_with('@')) bytes.sun_path[0] = '\0';
  }

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&bytes); }

  sockaddr_un bytes{.sun_family = AF_UNIX};
  socklen_t length;
};

Descriptor local_socket() { return Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

/// A socket's file outlives its process. Another user's cannot be tried, and is taken over as libzmq does.
void remove_if_abandoned(const std::string& path) {
  std::error_code ignored;
  if (path.starts_with('@') || !std::filesystem::is_socket(path, ignored)) return;
  LocalAddress address(path);
  const Descriptor probe = local_socket();
  if (connect(probe.get(), address.get(), address.length) != 0 && errno != EAGAIN) unlink(path.c_str());
}

std::string chosen_endpoint(const Descriptor& socket) {
  LocalAddress address("");
  address.length = sizeof address.bytes;
  getsockname(socket.get(), address.get(), &address.length);
  return fmt::format("{}@{}", ipc_scheme, std::string_view(&address.bytes.sun_path[1], address.length - path_at - 1));
}

}  // namespace

bool is_endpoint(const std::string& endpoint) { return endpoint.starts_with(ipc_scheme); }

bool may_be_connected_to(const std::string& endpoint) {
  return is_endpoint(endpoint) && endpoint.size() - ipc_scheme.size() < sizeof sockaddr_un::sun_path;
}

tcp::Socket listen(const std::string& endpoint, const std::string& name) {
  const auto unusable = [&name](int error) {
    return InputError("cannot bind {}: {}; expected ipc://PATH in a folder that can be written to", name,
                      system_error_text(error));
  };
  if (!may_be_connected_to(endpoint)) throw unusable(ENAMETOOLONG);
  const std::string path = endpoint.substr(ipc_scheme.size());
  const bool any = path == "*";
  remove_if_abandoned(path);
  LocalAddress address(any ? std::string_view() : path);
  Descriptor socket = local_socket();
  if (!socket.valid() || bind(socket.get(), address.get(), address.length) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) throw IoError("cannot bind {}: the path is in use", name);
    throw unusable(errno);
  }
  std::string bound = any ? chosen_endpoint(socket) : endpoint;
  return {std::move(socket), std::move(bound)};
}

tcp::Socket begin_connecting(const std::string& endpoint) {
  if (!may_be_connected_to(endpoint)) throw IoError("the path is too long");
  LocalAddress address(std::string_view(endpoint).substr(ipc_scheme.size()));
  Descriptor socket = local_socket();
  if (!socket.valid() || connect(socket.get(), address.get(), address.length) != 0) {
    throw IoError("{}", system_error_text(errno));
  }
  return {std::move(socket), endpoint};
}

}  // namespace ringstream::ipc
