#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "core/log.hpp"
#include "transport/lossless_queue.hpp"
#include "transport/sender_connection.hpp"

namespace ringstream {

/// To subscribers, a bound ZeroMQ PUB socket, served by a thread of its own. Each subscriber has its own backlog,
/// bounded in bytes. Destruction gives them a few seconds to take what was sent. Thread-safe.
///
/// libzmq's PUB socket counts a backlog in messages, and lowering that limit stalls live connections. Our messages
/// range from bytes to megabytes and change with the settings, so this speaks the protocol itself.
class PubSocket {
 public:
  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  PubSocket(const std::string& endpoint, std::size_t backlog_limit);

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return listener_.endpoint; }
  [[nodiscard]] std::size_t subscribers() const;
  /// Of the subscriber that is furthest behind.
  [[nodiscard]] std::size_t backlog_bytes() const;

  /// Never waits. The first part is the topic. For each subscriber it keeps a share in the parts of one message at
  /// most, and copies the others. Returns the message's size.
  std::size_t send(std::span<const Buffer> parts);

 private:
  using Clock = std::chrono::steady_clock;

  struct Peer {
    explicit Peer(tcp::Socket socket) : connection(std::move(socket), zmtp::Sender::pub, backlog) {}

    /// `send` keeps it within the limit.
    LosslessQueue backlog{SIZE_MAX};
    SenderConnection connection;
  };

  void run(const std::stop_token& stop);
  /// Returns whether there may be more to write at once.
  bool write_all();
  void wait_and_read(int milliseconds);
  void accept();
  /// Closes each connection for which `step` throws.
  void for_each_peer(const std::function<void(SenderConnection&)>& step);
  [[nodiscard]] std::string address_of(const Peer& peer) const;

  const std::size_t backlog_limit_;
  const tcp::Socket listener_;
  const Descriptor wake_event_;
  std::atomic<bool> wants_waking_ = false;

  /// Only the thread changes the list and the subscriptions, so it needs the lock just for that, and never to write.
  mutable std::mutex mutex_;
  std::list<Peer> peers_;
  Clock::time_point next_loss_warning_;

  // The thread's own.
  log::Throttle refusal_log_;
  std::vector<pollfd> watched_;
  Clock::time_point next_accept_;
  std::jthread thread_;
};

}  // namespace ringstream
