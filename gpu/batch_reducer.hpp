#pragma once

#include "gpu/frame_feeder.hpp"
#include "gpu/spot_finder.hpp"
#include "reduce/engine/valid_values.hpp"

namespace ringstream::gpu {

/// `Worker::reduce` on the card.
class BatchReducer {
 public:
  BatchReducer(Device& device, const Stream& stream, FrameFeeder& feeder, Workspace& dense);

  BatchResult reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where);

 private:
  struct Job {
    const Plan& plan;
    const DevicePlan& on_card;
    const Batch& batch;
    ValidValues valid;
    BatchResult& result;
    /// In pinned memory, for each frame: `CountStatistics` if the values `are_counts`, else `FrameStatistics`.
    Buffer statistics;
    /// In pinned memory, a byte for each frame; empty unless negatives are refused.
    Buffer unexplained;
  };

  void run_pass(const Job& job, const DeviceFrames& frames, std::size_t first);
  DeviceSums zeroed_sums(const DevicePlan& plan, std::uint32_t frames);

  Device& device_;
  const Stream& stream_;
  FrameFeeder& feeder_;
  Workspace& dense_;
  SpotFinder spots_;
  Workspace sums_;
  /// False while a batch is under way, so that one cut short by an error leaves nothing for the next.
  bool sums_are_zero_ = false;
  Workspace outputs_;
  Workspace statistics_;
  Workspace unexplained_;
  Workspace binned_;
};

}  // namespace ringstream::gpu
