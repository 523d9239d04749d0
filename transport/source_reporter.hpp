#pragma once

#include "core/log.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

/// Tells the log and the observer what happens to a connection.
class SourceReporter {
 public:
  /// `options` must outlive it.
  SourceReporter(const SourceOptions& options, std::string name, SourceSocket::Observer observer)
      : options_(options), name_(std::move(name)), observer_(std::move(observer)) {}

  [[nodiscard]] bool connected() const { return connected_; }
  void set_connected(bool up);

  /// Also sets `connected`.
  void handshake_done();
  void copy_met(const std::string& detector) const { observer_.copy_met(detector); }
  /// A connection has ended before its handshake was done. `cause` may be empty.
  void hung_up(std::string_view cause = {});
  /// One has ended after it.
  void lost(bool within_message = false);
  /// From now on we end them ourselves.
  void leaving() { leaving_ = true; }
  void turned_away(std::size_t senders);
  /// An attempt to connect has failed. Only the first outage is told here, once: later ones begin with `lost`.
  void unreachable(std::string_view cause);
  /// The sender exceeded a limit or broke the protocol, which costs the connection.
  void refused(std::string_view cause);
  /// The same, but it costs only the message.
  void skipped(std::string_view cause);

 private:
  const SourceOptions& options_;
  const std::string name_;
  const SourceSocket::Observer observer_;
  bool connected_ = false;
  bool leaving_ = false;
  /// A sender that is started together with us gets a moment.
  std::optional<std::chrono::steady_clock::time_point> expected_by_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(2);
  log::Throttle state_log_;
  log::Throttle error_log_;
};

}  // namespace ringstream
