#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "protocol/zmtp.hpp"
#include "transport/message.hpp"

namespace ringstream {

class MemoryLender;

/// To consumers, a bound ZeroMQ PUSH socket, served by a thread of its own and one for each of several links.
/// Thread-safe.
///
/// libzmq's PUSH socket discards what it has queued for a consumer that goes away, and does not tell what that was.
/// This speaks its protocol over TCP, and gives every message that was not acknowledged back to the supply.
class PushServer {
 public:
  struct Options {
    std::string endpoint;
    /// For the log and the thread: "writer".
    std::string consumer;
    /// Messages are dealt among this many connections. Later ones get nothing until an earlier one has gone.
    std::size_t links = 1;
    /// Whether to close the connection of a machine that does not answer, though no other consumer waits. A consumer
    /// without keep-alive of its own would never learn of that, and so never reconnect.
    bool drop_silent = false;
    zmtp::Properties properties;
    /// If set, its memory is offered to each consumer. It must outlive the server.
    MemoryLender* lender = nullptr;
  };

  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  PushServer(Options options, Supply& supply);
  /// Closes.
  ~PushServer();
  PushServer(const PushServer&) = delete;
  PushServer& operator=(const PushServer&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const;
  /// Those that wait their turn included.
  [[nodiscard]] std::size_t consumers() const;
  /// When the slowest thread last went round, which each does at least once a second.
  [[nodiscard]] std::chrono::steady_clock::time_point last_turn() const;

  /// To be called when the supply has got more.
  void wake();
  /// Sends no more, and gives back what is not acknowledged. Takes a second at most. For one thread.
  void close();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace ringstream
