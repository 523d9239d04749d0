#pragma once

#include <string>
#include <thread>

#include "server/source/intake.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

class DetectorWatch;

/// One socket to the source, with a thread that feeds the intake from it.
class Link {
 public:
  /// Throws as `SourceSocket::open` does.
  Link(const SourceOptions& source, std::size_t index, Intake& intake, SharingGuard& guard, DetectorWatch& detector,
       Metrics& metrics);
  /// Stops, and waits for that.
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return socket_->endpoint(); }
  /// The link still takes what has reached it, for a moment at most.
  void request_stop();

 private:
  template <typename Step>
  void guarded(Step step);
  void run(const std::stop_token& stop);
  void leave(const std::stop_token& stop);
  void take_what_has_arrived();
  bool receive_one();
  void meet_copy(const std::string& detector);
  void set_connected(bool up);

  const std::size_t index_;
  Intake& intake_;
  SharingGuard& guard_;
  DetectorWatch& detector_;
  Metrics& metrics_;
  log::Throttle error_log_;
  Intake::Timeout timeout_;
  bool connected_ = false;
  const std::unique_ptr<SourceSocket> socket_;
  std::jthread thread_;
};

}  // namespace ringstream
