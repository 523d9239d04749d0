#include "gpu/plain_view.hpp"

#include <algorithm>
#include <limits>

#include "gpu/kernels/fused.hpp"

namespace ringstream::gpu {

double largest_valid(const Batch& batch) {
  const double of_type = visit_type(batch.format.type, []<typename T>(T /*zero*/) {
    return static_cast<double>(std::numeric_limits<T>::max()) - (std::is_unsigned_v<T> ? 1 : 0);
  });
  return batch.saturation ? std::min<double>(of_type, *batch.saturation) : of_type;
}

std::size_t dense_frames_per_pass(const FrameFormat& format) {
  constexpr std::size_t most_bytes = std::size_t{512} << 20U;
  return std::clamp<std::size_t>(most_bytes / format.frame_bytes(), 1, 1024);
}

PlainFrames plain_view(const DeviceFrames& frames, const Batch& batch, const std::uint32_t* unmasked, Workspace& dense,
                       const Stream& stream) {
  PlainFrames plain{.frames = frames,
                    .floating = batch.format.type == DataType::float32,
                    .largest_valid = largest_valid(batch),
                    .unmasked = unmasked};
  if (frames.compressed) {
    const std::span pixels = dense.array<std::uint8_t>(frames.count * batch.format.frame_bytes());
    decompress_frames(frames, pixels.data(), stream.get());
    plain.frames.compressed = false;
    plain.frames.packed = pixels.data();
  }
  return plain;
}

}  // namespace ringstream::gpu
