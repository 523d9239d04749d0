#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "protocol/zmtp.hpp"
#include "protocol/zmtp_wire.hpp"

namespace ringstream::zmtp {

/// Follows what a PUSH or PUB socket of ZeroMQ 2, 3 or 4 sends. Unlike libzmq it lets its caller choose the memory that
/// parts are read into, and bounds a whole message rather than each part.
class ReceiverSession {
 public:
  static constexpr std::size_t usual_most_parts = 1024;
  /// What each further part counts with beside its size, so that empty parts without end also meet the limit.
  static constexpr std::size_t excess_part_bytes = 1024;

  struct Options {
    /// A PUB socket is asked for every topic.
    Sender sender = Sender::push;
    std::size_t longest_message = 0;
    /// Also those beyond `usual_most_parts`.
    bool keeps_all_parts = false;
    /// Declares `service_property`.
    bool is_service = false;
    std::function<Buffer(std::size_t bytes)> allocate = Buffer::allocate;
  };

  struct Message {
    std::vector<Buffer> parts;
    /// It is the first of a connection that has `repeats_property`.
    bool repeated = false;
    /// It had too many. Closing the connection for that would cost the messages behind it, and a relay would send it
    /// again.
    bool lacks_parts = false;
    /// What a `loan_command` before it has said.
    std::string loan;
  };

  explicit ReceiverSession(Options options);

  /// Nothing if more bytes must come first. Throws `InputError` if the peer is of another kind or exceeds a limit; the
  /// connection must then be closed.
  std::optional<Message> next();
  /// Where the next bytes go, one span after the other. Only once `next` has given nothing.
  std::array<std::span<std::byte>, 2> room();
  void filled(std::size_t bytes);
  /// Of the part that is arriving.
  [[nodiscard]] std::size_t missing_bytes() const { return unfilled_.size(); }
  [[nodiscard]] bool within_message() const { return !message_.parts.empty(); }

  /// What is to be sent to the peer. The caller removes what it has sent.
  std::string& outgoing() { return outgoing_; }
  /// The handshake is done.
  [[nodiscard]] bool ready() const { return stage_ == Stage::ready; }
  /// What the handshake has declared as `copy_property`, `detector_property` and `memory_property`.
  [[nodiscard]] bool from_copy() const { return from_copy_; }
  [[nodiscard]] const std::string& detector() const { return detector_; }
  [[nodiscard]] const std::string& memory_offer() const { return memory_offer_; }

 private:
  /// Version 3 has a `handshake` of commands; the older ones send an `identity`.
  enum class Stage : std::uint8_t { signature, version, greeting, identity, handshake, ready };

  [[nodiscard]] std::string_view unread() const;
  // These return false if more bytes must come first.
  bool read_greeting();
  bool read_version_1_greeting();
  bool read_version_2_greeting();
  bool read_head();
  void obey(std::string_view command);
  void require_sender(std::string_view socket_type) const;
  void finish_handshake();
  void begin_part(std::size_t size, bool more);

  const Options options_;
  Stage stage_ = Stage::signature;
  bool version_1_frames_ = false;
  bool from_copy_ = false;
  std::string detector_;
  std::string memory_offer_;
  /// As the peer's version spells it.
  std::string subscription_;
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
