#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/buffer.hpp"

struct mg_connection;

namespace ringstream {

/// The sending side of a WebSocket. Thread-safe, never waits for the client, and may outlive the connection.
class WebSocket {
 public:
  enum class Kind : std::uint8_t { text, binary };

  static constexpr std::size_t most_queued_bytes = std::size_t{16} << 20U;

  /// False if it is closed, or `most_queued_bytes` wait already.
  bool send(Buffer message, Kind kind);
  bool send(const std::shared_ptr<const std::string>& message, Kind kind);
  /// Of messages that the network has not taken whole.
  [[nodiscard]] std::size_t queued_bytes() const;
  /// Discards what waits.
  void close();

  /// For the server: writes messages until it is closed, or the client takes nothing for some seconds.
  void write_to(mg_connection* connection);

 private:
  struct Message {
    Buffer bytes;
    Kind kind = Kind::text;
  };

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> queue_;
  std::size_t queued_bytes_ = 0;
  bool closed_ = false;
};

/// Called on the connection's own thread. Either may be empty. An exception closes the connection.
struct WebSocketListener {
  static constexpr std::size_t largest_message = std::size_t{64} << 10U;

  std::function<void(std::string_view)> message;
  std::function<void()> closed;
};

}  // namespace ringstream
