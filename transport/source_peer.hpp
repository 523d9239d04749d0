#pragma once

#include <poll.h>

#include <deque>

#include "protocol/zmtp_receiver.hpp"
#include "transport/memory_borrower.hpp"
#include "transport/source_reporter.hpp"
#include "transport/tcp.hpp"

namespace ringstream {

/// One connection to a sender, from before its handshake until its last message is taken. Never waits.
class SourcePeer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `options` and `reporter` must outlive it.
  SourcePeer(tcp::Socket socket, const SourceOptions& options, SourceReporter& reporter);

  /// Reads until so many messages are held, or nothing more has come.
  void read(std::size_t messages);
  [[nodiscard]] bool has_message() const { return !messages_.empty(); }
  SourceMessage take();
  /// Makes the sender close its end. Unlike after closing ours, what is on its way can still be read.
  void hang_up();

  [[nodiscard]] bool connected() const { return session_.ready() && !ended_; }
  /// The sender has closed its end, though some of what it sent may be unread.
  [[nodiscard]] bool leaving() const { return leaving_ || ended_; }
  /// The reporter has been told why.
  [[nodiscard]] bool gone() const { return ended_ && messages_.empty(); }
  /// Since the last call.
  std::uint64_t collect_read_bytes() { return std::exchange(read_bytes_, 0); }

  /// What to poll for. Lowers `until` to when `read` is due whatever comes.
  pollfd interest(Clock::time_point& until);
  void note_events(const pollfd& polled);

 private:
  std::optional<SourceMessage> exchange_bytes();
  bool send_answers();
  void note_handshake();
  void fill_in_loan(zmtp::ReceiverSession::Message& message);
  void end();

  tcp::Socket socket_;
  const SourceOptions& options_;
  SourceReporter& reporter_;
  zmtp::ReceiverSession session_;
  std::optional<MemoryBorrower> borrower_;
  /// Of loans, since we last made the kernel acknowledge.
  std::size_t unacknowledged_bytes_ = 0;
  std::deque<SourceMessage> messages_;
  /// Until the handshake is done: when to give it up.
  Clock::time_point deadline_;
  /// The far machine has taken the connection.
  bool accepted_;
  bool handshake_reported_ = false;
  /// Nothing is expected of it, so it is not read until a poll says so.
  bool idle_ = false;
  bool leaving_ = false;
  bool ended_ = false;
  std::size_t awaited_bytes_ = 1;
  std::uint64_t read_bytes_ = 0;
};

}  // namespace ringstream
