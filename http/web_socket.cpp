#include "http/web_socket.hpp"

#include <civetweb.h>

namespace ringstream {

bool WebSocket::send(Buffer message, Kind kind) {
  const std::scoped_lock lock(mutex_);
  if (closed_ || queued_bytes_ >= most_queued_bytes) return false;
  queued_bytes_ += message.size();
  queue_.push_back({std::move(message), kind});
  changed_.notify_one();
  return true;
}

bool WebSocket::send(const std::shared_ptr<const std::string>& message, Kind kind) {
  const auto text = std::const_pointer_cast<std::string>(message);
  return send(Buffer(text, std::as_writable_bytes(std::span(*text))), kind);
}

std::size_t WebSocket::queued_bytes() const {
  const std::scoped_lock lock(mutex_);
  return queued_bytes_;
}

void WebSocket::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  queue_.clear();
  queued_bytes_ = 0;
  changed_.notify_one();
}

void WebSocket::write_to(mg_connection* connection) {
  bool intact = true;
  while (intact) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closed_ || !queue_.empty(); });
    if (closed_) break;
    const Message message = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();

    const int opcode = message.kind == Kind::text ? MG_WEBSOCKET_OPCODE_TEXT : MG_WEBSOCKET_OPCODE_BINARY;
    const std::size_t size = message.bytes.size();
    const int written =
        mg_websocket_write(connection, opcode, reinterpret_cast<const char*>(message.bytes.data()), size);
    intact = written > 0 && static_cast<std::size_t>(written) >= size;
    lock.lock();
    if (!closed_) queued_bytes_ -= size;
  }
  close();
  if (intact) mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_CONNECTION_CLOSE, "", 0);
}

}  // namespace ringstream
