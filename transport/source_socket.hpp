#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/message.hpp"

namespace ringstream {

struct SourceOptions {
  std::string endpoint;
  /// A SUB socket that takes every topic, in place of a PULL socket.
  bool subscribe = false;
  bool bind = false;
  /// A sender whose machine has not answered for this long is taken to be gone.
  std::chrono::seconds timeout{25};
  /// What ZeroMQ holds for the caller. It is counted in messages rather than bytes, so it is kept short.
  int queued_messages = 32;
  /// If set, and `can_receive_directly`, each part is read straight into this memory, without libzmq.
  std::function<Buffer(std::size_t bytes)> allocate;
};

/// Whether it is a PULL socket that connects to a plain TCP address.
bool can_receive_directly(const SourceOptions& options);

struct SourceMessage : WireMessage {
  /// A relay has sent this start before, and repeats it because the connection is new.
  bool repeated = false;
};

class SourceConnection;

/// The socket on which a detector's stream arrives. It logs what happens to the connection, and reconnects whatever the
/// cause. For one thread at a time, but for `wake`.
class SourceSocket {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// In bytes. This holds the masks and flatfields of four channels of a 16M.
  static constexpr std::int64_t longest_message = std::int64_t{1} << 30U;

  /// Called from within `receive`, `wait` and `look`.
  struct Observer {
    std::function<void(bool connected)> connection_changed = [](bool /*connected*/) {};
    /// The sender exceeded a limit or broke the protocol, which cost a message or the connection.
    std::function<void()> message_refused = [] {};
  };

  /// `name` is for the log. Throws `InputError` if the endpoint is unusable, and `IoError` if it is in use.
  SourceSocket(SourceOptions options, std::string name, Observer observer);
  ~SourceSocket();
  SourceSocket(const SourceSocket&) = delete;
  SourceSocket& operator=(const SourceSocket&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
  /// Never waits.
  std::optional<SourceMessage> receive();
  /// Returns whether a message is there. It may return early without one.
  bool wait(std::optional<Duration> timeout);
  /// Follows the connection for a caller that takes no messages just now.
  void look();
  /// Ends the present or the next `wait`. For one other thread.
  void wake();
  /// On the newest connection, also those of a message that is not yet whole. 0 if that is not TCP.
  [[nodiscard]] std::uint64_t arrived_bytes() const;

 private:
  void leave_to_libzmq(std::string_view cause);

  const SourceOptions options_;
  const std::string name_;
  const Observer observer_;
  std::string endpoint_;
  std::mutex replacing_;
  std::unique_ptr<SourceConnection> connection_;
};

}  // namespace ringstream
