#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "core/buffer.hpp"
#include "core/data_type.hpp"
#include "core/thread_pool.hpp"
#include "gpu/kernels/dense.hpp"
#include "gpu/kernels/fused.hpp"
#include "reduce/engine/plan.hpp"

namespace ringstream::gpu {

/// A plan in device memory, laid out for one pixel type.
struct DevicePlan {
  /// Without a type it holds only the mask.
  DevicePlan(const Plan& plan, std::optional<DataType> type, int ordinal, ThreadPool& pool);

  /// In the plan's order. Linear integrations of integers are fused with the decoding; the rest need dense frames.
  std::vector<std::variant<DeviceMatrix, DenseMatrix>> integrations;
  /// The fused ones again, in device memory.
  std::span<const DeviceMatrix> fused;
  /// And once more pixel after pixel: see `FusedWork`.
  const std::uint32_t* first_entry = nullptr;
  const PixelEntry* entries = nullptr;
  std::uint32_t accumulators = 0;
  bool extrema = false;
  bool needs_dense_frames = false;
  /// A bit for each pixel that is not masked, padded to whole tiles.
  const std::uint32_t* unmasked = nullptr;

  std::vector<Buffer> storage;
};

}  // namespace ringstream::gpu
