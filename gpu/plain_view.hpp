#pragma once

#include "gpu/kernels/dense.hpp"
#include "gpu/memory.hpp"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {

/// How many frames of a batch may be decoded to dense frames at once.
std::size_t dense_frames_per_pass(const FrameFormat& format);

/// The frames as plain pixels; compressed ones are decoded into `dense`.
PlainFrames plain_view(const DeviceFrames& frames, const Batch& batch, const std::uint32_t* unmasked, Workspace& dense,
                       const Stream& stream);

}  // namespace ringstream::gpu
