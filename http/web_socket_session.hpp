#pragma once

#include <semaphore>
#include <stop_token>

#include "http/route.hpp"

namespace ringstream {

/// One of a limited number of places, held until destruction.
using HttpPlaces = std::counting_semaphore<>;
using HttpPlace = std::unique_ptr<HttpPlaces, void (*)(HttpPlaces*)>;

/// Null if all are taken.
HttpPlace take_place(HttpPlaces& places);

/// A WebSocket from its accepted request to its end. It is used on the connection's thread, and writes on another.
class WebSocketSession {
 public:
  /// `descriptor` is the connection's socket.
  WebSocketSession(const HttpRoute& route, HttpRequest request, int descriptor, HttpPlace place)
      : route_(route), request_(std::move(request)), descriptor_(descriptor), place_(std::move(place)) {}

  /// After the handshake. Returns when the connection has ended, which `stop` brings about.
  void run(mg_connection* connection, const std::stop_token& stop) noexcept;

 private:
  void read_messages(mg_connection* connection, const WebSocketListener& listener) const;

  const HttpRoute& route_;
  const HttpRequest request_;
  const int descriptor_;
  const HttpPlace place_;
};

}  // namespace ringstream
