#include "http/web_socket_session.hpp"

#include <civetweb.h>
#include <sys/socket.h>

#include <thread>

#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "http/web_socket_reader.hpp"

namespace ringstream {
namespace {

/// Nothing may be thrown into CivetWeb.
template <typename Step>
void try_socket_step(const Step& step) noexcept {
  try {
    step();
  } catch (const std::exception& error) {
    log::write(log::Level::debug, error.what());
  }
}

}  // namespace

HttpPlace take_place(HttpPlaces& places) {
  return {places.try_acquire() ? &places : nullptr, [](HttpPlaces* taken) { taken->release(); }};
}

void WebSocketSession::run(mg_connection* connection, const std::stop_token& stop) noexcept {
  const auto socket = std::make_shared<WebSocket>();
  WebSocketListener listener;
  std::jthread writer;
  try_socket_step([&] {
    writer = std::jthread([&] {
      name_this_thread("web-socket");
      socket->write_to(connection);
      // Ends the reading.
      ::shutdown(descriptor_, SHUT_RDWR);
    });
    const std::stop_callback on_stop(stop, [&] { socket->close(); });
    listener = route_.socket(request_, socket);
    read_messages(connection, listener);
  });
  socket->close();
  if (listener.closed) try_socket_step(listener.closed);
  // Keeps CivetWeb from reading on.
  mg_disable_connection_keep_alive(connection);
}

void WebSocketSession::read_messages(mg_connection* connection, const WebSocketListener& listener) const {
  WebSocketReader reader(descriptor_,
                         [connection] { mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_PING, "", 0); });
  std::string message;
  while (const auto frame = reader.next(WebSocketListener::largest_message - message.size())) {
    if (frame->opcode == MG_WEBSOCKET_OPCODE_PING) {
      mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_PONG, frame->payload.data(), frame->payload.size());
    } else if (frame->opcode <= MG_WEBSOCKET_OPCODE_BINARY) {
      message += frame->payload;
      if (!frame->ends_message) continue;
      if (listener.message) listener.message(message);
      message.clear();
    } else if (frame->opcode != MG_WEBSOCKET_OPCODE_PONG) {
      return;
    }
  }
}

}  // namespace ringstream
