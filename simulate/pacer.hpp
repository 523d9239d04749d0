#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace ringstream {

/// Keeps a schedule that counts from its construction, so that a late step does not delay the later ones.
class Pacer {
 public:
  [[nodiscard]] double elapsed() const { return std::chrono::duration<double>(Clock::now() - origin_).count(); }

  /// False if a stop has been requested.
  bool wait_until(double seconds, const std::stop_token& stop) {
    // Waits of at most an hour keep any time within the clock's range.
    while (!stop.stop_requested() && seconds > elapsed()) {
      std::unique_lock lock(mutex_);
      const std::chrono::duration<double> remaining(std::min(seconds - elapsed(), 3600.0));
      never_.wait_for(lock, stop, remaining, [] { return false; });
    }
    return !stop.stop_requested();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point origin_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable_any never_;
};

}  // namespace ringstream
