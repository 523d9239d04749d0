#include "server/http/socket_session.hpp"

#include <civetweb.h>

#include "core/log.hpp"
#include "pipeline/thread_name.hpp"

namespace ringstream {
namespace {

/// Nothing may be thrown into CivetWeb.
template <typename Step>
bool socket_step_succeeds(const Step& step) noexcept {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    log::write(log::Level::debug, error.what());
    return false;
  }
}

}  // namespace

HttpPlace take_place(HttpPlaces& places) {
  return {places.try_acquire() ? &places : nullptr, [](HttpPlaces* taken) { taken->release(); }};
}

SocketSession::~SocketSession() {
  socket_->close();
  if (listener_.closed) socket_step_succeeds(listener_.closed);
}

void SocketSession::open(mg_connection* connection) noexcept {
  const bool opened = socket_step_succeeds([&] {
    writer_ = std::jthread([this, connection] {
      name_this_thread("web-socket");
      socket_->write_to(connection);
    });
    listener_ = route_.socket(request_, socket_);
  });
  if (!opened) mg_disable_connection_keep_alive(connection);
}

bool SocketSession::receive(unsigned first_byte, std::string_view payload) noexcept {
  const unsigned opcode = first_byte & 0x0FU;
  const bool last = (first_byte & 0x80U) != 0;
  if (opcode > MG_WEBSOCKET_OPCODE_BINARY) return opcode != MG_WEBSOCKET_OPCODE_CONNECTION_CLOSE;
  if (fragments_.size() + payload.size() > WebSocketListener::largest_message) return false;
  return socket_step_succeeds([&] {
    fragments_ += payload;
    if (!last) return;
    const std::string message = std::exchange(fragments_, {});
    if (listener_.message) listener_.message(message);
  });
}

}  // namespace ringstream
