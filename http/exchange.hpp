#pragma once

#include "http/route.hpp"

namespace ringstream {

/// Reads one request from a connection and writes its answer.
class HttpExchange {
 public:
  /// Reads the head. HEAD is given as GET.
  explicit HttpExchange(mg_connection* connection);

  HttpRequest request;

  /// What the head says the body will have, if it does.
  [[nodiscard]] std::optional<std::size_t> announced_bytes() const;
  /// Stays the connection's. Throws if it cannot be found.
  [[nodiscard]] int socket_descriptor() const;
  /// Returns the refusal of a body that is too large or was cut short.
  std::optional<HttpResponse> read_body(std::size_t largest);
  void respond(const HttpResponse& response);

 private:
  void discard_body();

  mg_connection* connection_;
  bool awaits_go_ahead_ = false;
};

}  // namespace ringstream
