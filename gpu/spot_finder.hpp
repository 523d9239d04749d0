#pragma once

#include "gpu/kernels/dense.hpp"
#include "gpu/memory.hpp"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {

/// One worker's search for spots. Only their lists go to the host.
class SpotFinder {
 public:
  SpotFinder(int ordinal, const Stream& stream);

  /// Fills in `result.spots` from frame `first` on, and waits for the card if the plan has a search.
  void find(const Plan& plan, const PlainFrames& plain, std::size_t first, BatchResult& result);

 private:
  const Stream& stream_;
  Workspace strong_;
  Workspace counts_;
  Workspace counts_on_host_;
  Workspace spots_;
  Workspace spots_on_host_;
};

/// Once the faults are final.
void forget_spots_of_faults(BatchResult& result);

}  // namespace ringstream::gpu
