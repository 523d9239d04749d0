#pragma once

#include <semaphore>
#include <thread>

#include "server/http/route.hpp"

namespace ringstream {

/// One of a limited number of places, held until destruction.
using HttpPlaces = std::counting_semaphore<>;
using HttpPlace = std::unique_ptr<HttpPlaces, void (*)(HttpPlaces*)>;

/// Null if all are taken.
HttpPlace take_place(HttpPlaces& places);

/// A WebSocket from its accepted request to its end. It is used on the connection's thread, and writes on another.
class SocketSession {
 public:
  SocketSession(const HttpRoute& route, HttpRequest request, HttpPlace place)
      : route_(route), request_(std::move(request)), place_(std::move(place)) {}
  ~SocketSession();
  SocketSession(const SocketSession&) = delete;
  SocketSession& operator=(const SocketSession&) = delete;

  /// After the handshake.
  void open(mg_connection* connection) noexcept;
  /// `first_byte` is the frame's. False ends the connection.
  bool receive(unsigned first_byte, std::string_view payload) noexcept;

 private:
  const HttpRoute& route_;
  const HttpRequest request_;
  const HttpPlace place_;
  const std::shared_ptr<WebSocket> socket_ = std::make_shared<WebSocket>();
  WebSocketListener listener_;
  std::string fragments_;
  std::jthread writer_;
};

}  // namespace ringstream
