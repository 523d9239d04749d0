#pragma once

#include <memory>
#include <string>

#include "server/source/intake.hpp"

namespace ringstream {

/// One connection to the detector's PUSH socket, with a ZeroMQ I/O thread and a thread that feeds the intake.
/// It reconnects by itself.
class Link {
 public:
  /// Throws `InputError` if the endpoint is unusable.
  Link(const std::string& endpoint, std::size_t index, Intake& intake, Metrics& metrics);
  /// Stops, and waits for that.
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// The link still takes what has reached it, for a moment at most.
  void request_stop();

 private:
  class Receiver;
  std::unique_ptr<Receiver> receiver_;
};

}  // namespace ringstream
