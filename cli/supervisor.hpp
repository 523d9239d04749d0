#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "core/log.hpp"

namespace ringstream::cli {

struct Vitals {
  /// One line for `systemctl status`.
  std::string status;
  /// Why work waits and does not advance. Idleness is no stall.
  std::optional<std::string> stall;
};

/// Tells systemd how the process does, by the datagrams of sd_notify(3), so that no libsystemd is needed. Without
/// NOTIFY_SOCKET it sends nothing. Thread-safe.
class Supervisor {
 public:
  /// Throws `InputError` if the supervisor's variables are unusable.
  Supervisor();

  /// Reports readiness, and returns once a stop is requested. Meanwhile the watchdog is fed for as long as `vitals`
  /// returns, and reports no stall.
  void run_until(const std::stop_token& stop, const std::function<Vitals()>& vitals);
  void begin_reload();
  void end_reload();
  /// Asks for the time that a drain of that length needs, should the unit allow less.
  void begin_stop(std::chrono::duration<double> drain_timeout);

 private:
  void send(const std::string& message);

  std::string address_;
  std::optional<std::chrono::microseconds> watchdog_;
  log::Throttle send_failures_;
};

}  // namespace ringstream::cli
