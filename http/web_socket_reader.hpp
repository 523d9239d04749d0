#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace ringstream {

/// Reads what a WebSocket's client sends (RFC 6455). CivetWeb's own reader cannot be given a limit: it takes in a
/// frame of up to 2 GiB before anyone may refuse it, and waits for its end for ever.
class WebSocketReader {
 public:
  struct Frame {
    unsigned opcode = 0;
    bool ends_message = false;
    std::string payload;
  };

  /// The `socket` stays the caller's. `ping` is called after every few seconds of silence.
  WebSocketReader(int socket, std::function<void()> ping) : socket_(socket), ping_(std::move(ping)) {}

  /// Nothing if the client has gone, stays silent, breaks the protocol, or announces more than `largest` bytes of data.
  std::optional<Frame> next(std::size_t largest);

 private:
  bool fill(std::span<std::byte> bytes);
  std::optional<std::uint64_t> number(std::size_t bytes);

  int socket_;
  std::function<void()> ping_;
};

}  // namespace ringstream
