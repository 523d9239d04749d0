#pragma once

#include <memory>
#include <string>

#include "core/thread_pool.hpp"
#include "gpu/device_plan.hpp"
#include "gpu/memory.hpp"
#include "reduce/engine/engine.hpp"
#include "reduce/engine/plan_cache.hpp"

namespace ringstream::gpu {

/// What a card's workers share. Thread-safe.
struct Device {
  Device(int device_ordinal, std::size_t threads);

  /// `type` is absent where only the mask is needed.
  std::shared_ptr<const DevicePlan> plan_for(const std::shared_ptr<const Plan>& plan, std::optional<DataType> type);

  [[nodiscard]] MemoryPool& pool_of(Memory memory) const {
    return memory == Memory::host ? *pinned_pool : *device_pool;
  }

  /// Call between taking memory from a pool and writing to it. Device memory may have been lent to another library,
  /// which lets go of it while its kernels are still queued, on streams that we do not know.
  static void claim_results(Memory where);

  int ordinal;
  std::string name;
  bool room_for_eight_frames = false;
  bool room_for_large_blocks = false;
  ThreadPool host_threads;
  std::shared_ptr<MemoryPool> pinned_pool;
  std::shared_ptr<MemoryPool> device_pool;
  PlanCache<DevicePlan> plans;
};

std::unique_ptr<Worker> make_cuda_worker(const std::shared_ptr<Device>& device);

}  // namespace ringstream::gpu
