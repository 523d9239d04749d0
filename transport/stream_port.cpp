#include "transport/stream_port.hpp"

namespace ringstream {

std::optional<StreamPort> stream_port_of(const SourceOptions& source) {
  constexpr std::string_view scheme = "tcp://";
  std::string_view address = source.endpoint;
  const bool v2 = address.ends_with(":31001");
  if (source.bind || source.subscribe || !address.starts_with(scheme) || !(v2 || address.ends_with(":9999"))) {
    return std::nullopt;
  }
  address.remove_prefix(scheme.size());
  if (const std::size_t local_end = address.find(';'); local_end != std::string_view::npos) {
    address.remove_prefix(local_end + 1);
  }
  const std::string_view host = address.substr(0, address.rfind(':'));
  constexpr std::size_t longest_host_name = 253;
  const bool loopback = host == "localhost" || host.starts_with("127.") || host == "[::1]" || host == "0.0.0.0";
  if (loopback || host.size() > longest_host_name) return std::nullopt;
  return StreamPort{.host = std::string(host), .format = v2 ? "cbor" : "legacy"};
}

}  // namespace ringstream
