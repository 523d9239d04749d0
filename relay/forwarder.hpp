#pragma once

#include "relay/copy_queue.hpp"
#include "relay/inflow.hpp"
#include "relay/relay_settings.hpp"
#include "relay/writer_queue.hpp"
#include "transport/memory_lender.hpp"
#include "transport/push_server.hpp"

namespace ringstream {

struct RelayState {
  Inflow::Counts source;
  std::size_t writers = 0;
  LosslessQueue::Counts writer;
  WriterQueue::RescueCounts rescue;
  std::size_t services = 0;
  CopyQueue::Counts copy;
  MemoryLender::Counts shared;
};

/// Moves each message from the source to the writer's queue and to the copy's, which share its bytes. Thread-safe.
class Forwarder {
 public:
  /// Throws `InputError` for an unusable address, and `IoError` for one in use.
  explicit Forwarder(const RelaySettings& settings);

  [[nodiscard]] const std::string& source_endpoint() const { return inflow_.endpoint(); }
  [[nodiscard]] const std::string& writer_endpoint() const { return writer_.endpoint(); }
  [[nodiscard]] const std::string& copy_endpoint() const { return copy_.endpoint(); }
  [[nodiscard]] RelayState state() const;
  /// A thread on the writer's path has not gone round for seconds. Waiting for a peer is not that.
  [[nodiscard]] bool stuck() const;

  /// Leaves the source once it pauses, and delivers what is held, until the drain timeout or `hurry`. Then saves the
  /// rest. Returns whether the writer got all that waited, and nothing is lost. Call it once.
  bool stop(const std::stop_token& hurry);

 private:
  using Clock = std::chrono::steady_clock;

  RelaySettings settings_of_inflow();

  const RelaySettings settings_;
  /// Null if no memory is shared.
  const std::unique_ptr<MemoryLender> lender_;
  WriterQueue writer_queue_;
  CopyQueue copy_queue_;
  PushServer writer_;
  PushServer copy_;
  /// Last, so that a relay that cannot start takes nothing from the detector.
  Inflow inflow_;
};

}  // namespace ringstream
