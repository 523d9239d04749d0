#pragma once

#include <poll.h>

#include <chrono>
#include <deque>

#include "protocol/zmtp.hpp"
#include "transport/message.hpp"
#include "transport/tcp.hpp"

namespace ringstream {

class LoanAccount;

/// One consumer's connection to a `PushServer` or a `PubSocket`. It borrows messages from a supply and writes them from
/// where they lie. For PUSH a message is delivered once the consumer's machine has acknowledged it, for PUB once
/// written.
class SenderConnection {
 public:
  using Clock = std::chrono::steady_clock;

  /// `opening`, unless null, is sent first and declared as a repetition. With an `account`, shared memory is offered.
  SenderConnection(tcp::Socket socket, zmtp::Sender sender, Supply& supply, SharedMessage opening = nullptr,
                   zmtp::Properties properties = {}, std::shared_ptr<LoanAccount> account = nullptr);
  /// Gives back what was not delivered.
  ~SenderConnection();
  SenderConnection(const SenderConnection&) = delete;
  SenderConnection& operator=(const SenderConnection&) = delete;

  [[nodiscard]] const tcp::Socket& socket() const { return socket_; }
  [[nodiscard]] Clock::duration age() const { return Clock::now() - created_at_; }
  /// The handshake is done.
  [[nodiscard]] bool ready() const { return session_.ready(); }
  [[nodiscard]] bool turned_away() const { return session_.turned_away(); }
  [[nodiscard]] bool wants(std::string_view topic) const { return session_.wants(topic); }
  [[nodiscard]] bool awaits_acknowledgement() const { return !outgoing_.empty(); }
  [[nodiscard]] bool has_written_all() const { return unwritten_.empty(); }
  [[nodiscard]] pollfd interest() const;

  // These throw `IoError` when the connection has ended, and `InputError` if the peer is of the wrong kind.
  void read();
  /// Writes what the socket takes, first borrowing more if `may_borrow`. Returns whether to call again at once.
  bool write(bool may_borrow);

  /// Takes messages from the supply to be written. Returns whether there are any.
  bool borrow();
  /// Tells the supply what has been delivered.
  void settle();
  /// Tells the consumer that nothing more comes. It hangs up once it has read everything.
  void finish();

 private:
  struct Outgoing {
    std::optional<std::uint64_t> ticket;
    SharedMessage message;
    /// The protocol's own bytes.
    std::string framing;
    /// Counted from the start of the connection.
    std::uint64_t end = 0;
  };

  void queue_text(std::string text);
  void queue_message(SharedMessage message, std::optional<std::uint64_t> ticket);
  void queue_bytes(Bytes bytes);

  const tcp::Socket socket_;
  const zmtp::Sender sender_;
  Supply& supply_;
  SharedMessage opening_;
  const std::shared_ptr<LoanAccount> account_;
  const Clock::time_point created_at_ = Clock::now();
  zmtp::SenderSession session_;
  std::deque<Outgoing> outgoing_;
  /// Points into `outgoing_`.
  std::deque<Bytes> unwritten_;
  std::uint64_t queued_ = 0;
  std::uint64_t written_ = 0;
};

}  // namespace ringstream
