#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "transport/message.hpp"
#include "transport/message_memory.hpp"

namespace ringstream {

class BorrowedMemory;

struct SourceOptions {
  std::string endpoint;
  /// A SUB socket that takes every topic, in place of a PULL socket.
  bool subscribe = false;
  bool bind = false;
  /// Other consumers are meant to get part of the stream.
  bool may_be_shared = false;
  /// Says so in the handshake, so that a relay refuses it the writer's place.
  bool is_service = false;
  /// A sender whose machine has not answered for this long is taken to be gone.
  std::chrono::seconds timeout{25};
  /// libzmq limits only each part of a message, and chooses the memory.
  bool through_libzmq = false;
  /// Else a message of over 1024 parts is refused, as none of a stream has them.
  bool keeps_all_parts = true;
  /// Each part is read straight into this memory.
  std::function<Buffer(std::size_t bytes)> allocate = allocate_message_part;
  /// If set, parts that a relay on this machine lends are left where they lie. They must not be written to.
  std::shared_ptr<BorrowedMemory> borrowed_memory;

  /// A publisher gives each subscriber everything.
  [[nodiscard]] bool leaves_if_shared() const { return !may_be_shared && !subscribe; }
};

struct SourceMessage : WireMessage {
  /// A relay has sent this start before, and repeats it because the connection is new.
  bool repeated = false;
};

/// The socket on which a detector's stream arrives. It logs what happens to the connection, and reconnects whatever the
/// cause. For one thread at a time, but for `wake`.
class SourceSocket {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// In bytes. This holds the masks and flatfields of four channels of a 16M.
  static constexpr std::int64_t longest_message = std::int64_t{1} << 30U;

  /// How long `leave` waits for the sender to close its end.
  static constexpr std::chrono::seconds longest_farewell{2};

  /// Called from within `receive`, `wait`, `look` and `leave`.
  struct Observer {
    std::function<void(bool connected)> connection_changed = [](bool /*connected*/) {};
    /// The sender exceeded a limit or broke the protocol, which cost a message or the connection.
    std::function<void()> message_refused = [] {};
    /// The connection has ended within a message.
    std::function<void()> message_cut_short = [] {};
    /// Before a connection's first message: it is a relay's copy. The detector's host is empty if the relay names none.
    std::function<void(const std::string& detector)> copy_met = [](const std::string& /*detector*/) {};
  };

  /// `name` is for the log. Throws `InputError` if the endpoint is unusable, and `IoError` if it is in use.
  static std::unique_ptr<SourceSocket> open(const SourceOptions& options, const std::string& name,
                                            const Observer& observer) {
    return (options.through_libzmq ? open_through_libzmq : open_direct)(options, name, observer);
  }
  virtual ~SourceSocket() = default;

  /// With the port that was bound.
  [[nodiscard]] virtual const std::string& endpoint() const = 0;
  /// Never waits.
  virtual std::optional<SourceMessage> receive() = 0;
  /// Returns whether a message is there. It may return early without one.
  virtual bool wait(std::optional<Duration> timeout) = 0;
  /// Follows the connection for a caller that takes no messages just now.
  virtual void look() = 0;
  /// Ends the connections for good. Returns what had been sent on them and not yet received; only `wake` and `endpoint`
  /// may follow.
  virtual std::vector<SourceMessage> leave() = 0;
  /// Ends the present or the next `wait`. For one other thread.
  virtual void wake() = 0;
  /// Changes while a message is on its way. Through libzmq it does so only for TCP.
  [[nodiscard]] virtual std::uint64_t arrived_bytes() const = 0;

 private:
  /// With an I/O thread of libzmq's.
  static std::unique_ptr<SourceSocket> open_through_libzmq(const SourceOptions& options, const std::string& name,
                                                           const Observer& observer);
  /// Reads the connections itself, on the caller's thread.
  static std::unique_ptr<SourceSocket> open_direct(const SourceOptions& options, const std::string& name,
                                                   const Observer& observer);
};

}  // namespace ringstream
