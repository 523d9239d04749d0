#pragma once

#include <atomic>

#include "protocol/published.hpp"
#include "transport/lossless_queue.hpp"
#include "transport/push_server.hpp"

namespace ringstream {

/// A PUSH socket for the one consumer that must have every result. Thread-safe, but sending needs one thread at a time.
class LosslessOutput {
 public:
  using Clock = std::chrono::steady_clock;

  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  LosslessOutput(const std::string& endpoint, std::size_t buffer_bytes);

  [[nodiscard]] const std::string& endpoint() const { return server_.endpoint(); }
  [[nodiscard]] std::size_t consumers() const { return server_.consumers(); }
  [[nodiscard]] std::size_t held_bytes() const { return queue_.counts().held_bytes; }

  /// Holds the caller back while the buffer is full.
  void wait_for_room();
  /// Since the last call.
  double take_seconds_waited() { return seconds_waited_.exchange(0); }
  /// From then on nobody is held back.
  void stop_waiting_at(Clock::time_point time) { waiting_ends_ = time; }

  /// Never waits, and keeps no share in the parts.
  void send(std::span<const Buffer> parts);
  /// Left out while nobody would read it, so it has a `seq` of its own.
  void send_status(PublishedMessage status);

  /// Delivers what it can until then, and logs what is left.
  void close(Clock::time_point deadline);

 private:
  LosslessQueue queue_;
  PushServer server_;
  std::atomic<Clock::time_point> waiting_ends_ = Clock::time_point::max();
  std::atomic<Clock::time_point> next_complaint_{};
  std::atomic<double> seconds_waited_ = 0;
  std::uint64_t last_status_seq_ = 0;
};

}  // namespace ringstream
