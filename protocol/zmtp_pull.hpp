#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "core/errors.hpp"

namespace ringstream::zmtp {

/// The peer speaks a protocol older than ZeroMQ 4's, or none. It has not been sent enough to start sending messages.
struct OtherProtocol : InputError {
  using InputError::InputError;
};

/// Follows what a PUSH socket sends. Unlike libzmq it lets its caller choose the memory that parts are read into, and
/// bounds a whole message rather than each part.
class PullSession {
 public:
  using Allocate = std::function<Buffer(std::size_t bytes)>;

  struct Message {
    std::vector<Buffer> parts;
    /// It is the first of a connection that has `repeats_property`.
    bool repeated = false;
    /// It had over `most_parts`, and lacks some. Closing the connection for that would cost the messages behind it, and
    /// a relay would send it again.
    bool too_many_parts = false;
  };

  static constexpr std::size_t most_parts = 1024;

  PullSession(std::size_t longest_message, Allocate allocate);

  /// Nothing if more bytes must come first. Throws `InputError` if the peer is of another kind or exceeds a limit; the
  /// connection must then be closed.
  std::optional<Message> next();
  /// Where the next bytes go, one span after the other. Only once `next` has given nothing.
  std::array<std::span<std::byte>, 2> room();
  void filled(std::size_t bytes);
  /// Of the part that is arriving.
  [[nodiscard]] std::size_t missing_bytes() const { return unfilled_.size(); }

  /// What is to be sent to the peer. The caller removes what it has sent.
  std::string& outgoing() { return outgoing_; }
  /// The handshake is done.
  [[nodiscard]] bool ready() const { return stage_ == Stage::ready; }

 private:
  enum class Stage : std::uint8_t { version, greeting, handshake, ready };

  [[nodiscard]] std::string_view unread() const;
  // These return false if more bytes must come first.
  bool read_greeting();
  bool read_head();
  void obey(std::string_view command);
  void begin_part(std::size_t size, bool more);

  const std::size_t longest_message_;
  const Allocate allocate_;
  Stage stage_ = Stage::version;
  std::string outgoing_;

  /// Takes what follows the present part, so that one read can end a part and bring the next one's head.
  std::array<std::byte, 8192> ahead_{};
  std::size_t ahead_begin_ = 0;
  std::size_t ahead_end_ = 0;

  Message message_;
  std::size_t message_bytes_ = 0;
  /// What the message's last part still lacks.
  std::span<std::byte> unfilled_;
  bool in_last_part_ = false;
};

}  // namespace ringstream::zmtp
