#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

namespace ringstream {

/// Call before using CivetWeb, whose own start must not run on two threads at once.
void start_http_library();

/// Makes plain HTTP requests to one server, each on a connection of its own. Thread-safe.
class HttpClient {
 public:
  struct Request {
    std::string method = "GET";
    /// With its query, encoded.
    std::string target;
    std::string body;
    std::string content_type = "application/json";
    /// Sent as a bearer token unless empty.
    std::string token;
    /// For the whole exchange.
    std::chrono::seconds timeout{10};
  };

  struct Reply {
    int status = 0;
    std::string body;
  };

  /// "HOST", "HOST:PORT" or "http://HOST:PORT/". Throws `InputError`.
  HttpClient(std::string_view address, std::uint16_t default_port);

  /// "HOST:PORT".
  [[nodiscard]] std::string address() const { return host_ + ':' + std::to_string(port_); }
  /// Throws `IoError` if no whole reply of at most 256 MiB comes in time, or at once on a stop.
  [[nodiscard]] Reply send(Request request, const std::stop_token& stop = {}) const;

 private:
  std::string host_;
  std::uint16_t port_;
};

/// For a part of a path or a query.
std::string url_encoded(std::string_view text);

}  // namespace ringstream
