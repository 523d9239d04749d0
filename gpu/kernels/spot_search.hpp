#pragma once

#include "gpu/kernels/dense.hpp"
#include "reduce/engine/spot_rule.hpp"

namespace ringstream::gpu {

/// One search in a pass of plain frames.
struct SpotWork {
  DeviceFrames frames;
  const std::uint32_t* unmasked;
  SpotRule rule;
  int rows;
  int columns;
  /// [frame, row, word], as in `StrongPixels`.
  std::uint32_t* strong = nullptr;
  /// [frame, row]: how many spots begin there.
  std::uint32_t* row_counts = nullptr;
  /// [frame], zeroed.
  std::uint32_t* frame_counts = nullptr;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE int row_words() const { return (columns + 31) / 32; }
};

/// Fills the three arrays.
void count_spots(const SpotWork& work, cudaStream_t stream);
/// After that: all spots, frame after frame, in the order of their first pixels.
void list_spots(const SpotWork& work, Spot* spots, cudaStream_t stream);

}  // namespace ringstream::gpu
