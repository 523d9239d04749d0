#include "gpu/plain_view.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "gpu/kernels/fused.hpp"

namespace ringstream::gpu {
namespace {

/// NaN, which equals no pixel, unless float32 can hold the marker.
float marker_as_float(double marker) { return static_cast<float>(marker) == marker ? static_cast<float>(marker) : NAN; }

RankedValues ranked_values(const ValidValues& valid) {
  const std::uint64_t first = first_rank_above(std::nextafter(valid.smallest, -HUGE_VAL), valid.type);
  const std::uint64_t end = first_rank_above(valid.largest, valid.type);
  RankedValues ranked{.least = first < end ? static_cast<std::uint32_t>(first) : 1,
                      .greatest = first < end ? static_cast<std::uint32_t>(end - 1) : 0};
  std::ranges::transform(valid.markers, ranked.markers.begin(), marker_as_float);
  // What both markers of 32 bits round to.
  ranked.markers.back() = 0x1p32F;
  return ranked;
}

}  // namespace

std::uint64_t first_rank_above(double cut, DataType type) {
  std::uint64_t first = 0;
  for (std::uint64_t end = std::uint64_t{1} << 32U; first < end;) {
    const std::uint64_t middle = (first + end) / 2;
    if (value_of_rank(static_cast<std::uint32_t>(middle), type) > cut) {
      end = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

std::size_t dense_frames_per_pass(const FrameFormat& format) {
  constexpr std::size_t most_bytes = std::size_t{512} << 20U;
  // A power of two leaves the usual batches no small last pass.
  return std::bit_floor(std::clamp<std::size_t>(most_bytes / format.frame_bytes(), 1, 1024));
}

PlainFrames plain_view(const DeviceFrames& frames, const Batch& batch, const std::uint32_t* unmasked, Workspace& dense,
                       const Stream& stream) {
  const ValidValues valid = valid_values(batch);
  PlainFrames plain{.frames = frames, .valid = valid, .ranked = ranked_values(valid), .unmasked = unmasked};
  if (frames.compressed) {
    const std::span pixels = dense.array<std::uint8_t>(frames.count * batch.format.frame_bytes());
    decompress_frames(frames, pixels.data(), stream.get());
    plain.frames.compressed = false;
    plain.frames.packed = pixels.data();
  }
  return plain;
}

}  // namespace ringstream::gpu
