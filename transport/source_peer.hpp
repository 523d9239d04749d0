#pragma once

#include <poll.h>

#include "protocol/zmtp_receiver.hpp"
#include "transport/source_connection.hpp"
#include "transport/tcp.hpp"

namespace ringstream {

/// One connection to a sender, from before its handshake to its end.
class SourcePeer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `reporter` must outlive it.
  SourcePeer(tcp::Socket socket, const SourceOptions& options, SourceReporter& reporter);

  /// The next message, if it has come whole. Never waits.
  std::optional<SourceMessage> take();
  /// The reporter has been told why.
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] bool ready() const { return session_.ready(); }
  /// Since the last call.
  std::uint64_t collect_read_bytes() { return std::exchange(read_bytes_, 0); }

  /// What to poll for once `take` has given nothing. Lowers `until` to when `take` is due whatever comes.
  pollfd interest(Clock::time_point& until);

 private:
  std::optional<SourceMessage> exchange_bytes();
  bool send_outgoing();
  void note_handshake();
  void end();

  tcp::Socket socket_;
  SourceReporter& reporter_;
  zmtp::ReceiverSession session_;
  /// Until the handshake is done: when to give it up.
  Clock::time_point deadline_;
  /// The far machine has taken the connection.
  bool accepted_;
  bool handshake_reported_ = false;
  bool ended_ = false;
  std::size_t awaited_bytes_ = 1;
  std::uint64_t read_bytes_ = 0;
};

}  // namespace ringstream
