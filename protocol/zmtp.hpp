#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

/// The sender's half of ZeroMQ's wire protocol, ZMTP 3.1 without security: https://rfc.zeromq.org/spec/37/
namespace ringstream::zmtp {

enum class Sender : std::uint8_t { pub, push };

/// A property of a connection whose first message repeats an earlier one. No two connections have the same value.
inline constexpr const char* repeats_property = "X-Ringstream-Repeats";
/// Of every connection to a relay's copy, where no raw data is at stake.
inline constexpr const char* copy_property = "X-Ringstream-Copy";
/// There too: the host of the detector that the relay reads, if it reads one directly.
inline constexpr const char* detector_property = "X-Ringstream-Detector";
/// There too: how a receiver on the same machine can share the relay's memory.
inline constexpr const char* memory_property = "X-Ringstream-Memory";
/// Only for a receiver that has taken that up: where parts of the next message lie.
inline constexpr std::string_view loan_command = "X-LOAN";
/// Of a receiver that reduces frames and keeps none.
inline constexpr const char* service_property = "X-Ringstream-Service";
/// Of a relay's port for the file writer, which turns such a receiver away.
inline constexpr const char* writer_property = "X-Ringstream-Writer";
inline constexpr std::size_t longest_part_head = 9;

/// What a sender declares in its handshake, beside its type.
using Properties = std::map<std::string, std::string>;

/// What a sender sends first on a new connection.
std::string greeting();

/// What goes before each part of a message.
std::string part_head(std::size_t size, bool more);

/// Follows what one SUB or PULL socket sends: its greeting, its subscriptions and its heartbeats.
class SenderSession {
 public:
  explicit SenderSession(Sender sender = Sender::pub, Properties properties = {})
      : sender_(sender), properties_(std::move(properties)) {}

  /// Takes the next bytes, however they are cut, and returns those to send back. Throws `InputError` if the peer is
  /// of another kind or exceeds a limit; the connection must then be closed.
  std::string take(std::string_view bytes);

  /// The handshake is done.
  [[nodiscard]] bool ready() const { return stage_ == Stage::ready; }
  /// It is a service on the port for a writer, and so never becomes ready.
  [[nodiscard]] bool turned_away() const { return turned_away_; }
  [[nodiscard]] bool wants(std::string_view topic) const;

 private:
  enum class Stage : std::uint8_t { greeting, handshake, ready };

  /// These return how many bytes they used, or 0 if more must come first.
  std::size_t read_greeting(std::string_view input, std::string& reply);
  std::size_t read_frame(std::string_view input, std::string& reply);

  void obey(std::string_view command, std::string& reply);
  void subscribe(std::string_view prefix, bool on);

  Sender sender_;
  Properties properties_;
  bool turned_away_ = false;
  Stage stage_ = Stage::greeting;
  std::string unread_;
  /// Not counted: a SUB socket cancels a prefix only once it has no use left for it.
  std::set<std::string, std::less<>> prefixes_;
  bool within_message_ = false;
};

}  // namespace ringstream::zmtp
