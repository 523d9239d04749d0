#pragma once

#include <stop_token>
#include <thread>

#include "server/service.hpp"

namespace ringstream::cli {

/// Ends a service that has failed, so that its supervisor can start a new one. A stalled service cannot be stopped,
/// so the process then exits at once.
class FailureWatch {
 public:
  FailureWatch(const Service& service, const std::stop_token& signal);

  /// Stop is requested by the signal, or by a failure.
  [[nodiscard]] std::stop_token token() const { return ending_.get_token(); }
  /// After the service has stopped. Exits instead of returning if one of its threads can never be joined.
  [[nodiscard]] int exit_status() const;

 private:
  void look();

  const Service& service_;
  std::stop_source ending_;
  std::stop_callback<std::function<void()>> on_signal_;
  std::jthread thread_;
};

}  // namespace ringstream::cli
