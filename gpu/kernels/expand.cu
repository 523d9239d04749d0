#include <algorithm>

#include "gpu/kernels/large_block.cuh"
#include "gpu/kernels/lz4.cuh"
#include "gpu/kernels/shared_memory.hpp"

namespace ringstream::gpu {
namespace {

/// For `threads` threads, of which this is number `thread`.
__device__ void copy_bytes(const std::uint8_t* __restrict__ from, std::uint8_t* __restrict__ to, std::uint32_t size,
                           std::uint32_t thread, std::uint32_t threads) {
  std::uint32_t done = 0;
  if ((reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to)) % sizeof(uint4) == 0) {
    for (std::uint32_t vector = thread; vector < size / sizeof(uint4); vector += threads) {
      reinterpret_cast<uint4*>(to)[vector] = reinterpret_cast<const uint4*>(from)[vector];
    }
    done = size - size % sizeof(uint4);
  }
#pragma unroll 8
  for (std::uint32_t byte = done + thread; byte < size; byte += threads) to[byte] = from[byte];
}

__device__ std::uint8_t* target_of(const DeviceFrames& frames, std::uint8_t* expanded, std::uint32_t frame,
                                   std::uint32_t block) {
  return expanded + std::size_t{frame} * frames.frame_bytes() + block * frames.blocking.block_bytes;
}

/// The last block brings the raw tail along.
__device__ void copy_tail(const DeviceFrames& frames, std::uint8_t* expanded, std::uint32_t frame,
                          std::uint32_t block) {
  const std::uint32_t size = frames.frame_bytes() - frames.blocking.covered_bytes;
  if (block + 1 != frames.blocking.count || lane_index() >= size) return;
  const DeviceChunk chunk = frames.chunks[frame];
  target_of(frames, expanded, frame, 0)[frames.blocking.covered_bytes + lane_index()] =
      chunk.bytes[chunk.size - size + lane_index()];
}

/// A warp for each block, with `room` bytes of shared memory.
__global__ void expand_small_blocks(const DeviceFrames frames, std::uint8_t* expanded, std::uint32_t room) {
  extern __shared__ uint4 dynamic_shared[];
  const std::uint32_t frame = blockIdx.y;
  const std::uint32_t number = blockIdx.x * (blockDim.x / warp_lanes) + warp_index();
  if (number >= frames.blocking.count) return;
  const lz4::Block block = lz4::block_of(frames, frame, number);
  if (__any_sync(all_lanes, frames.declined[frame] != 0)) return;
  copy_tail(frames, expanded, frame, number);
  const std::uint32_t size = frames.blocking.size_of(number);
  std::uint8_t* const target = target_of(frames, expanded, frame, number);
  std::uint8_t* const decoded = reinterpret_cast<std::uint8_t*>(dynamic_shared) + warp_index() * room;
  if (frames.blocking.framing == Framing::hdf5 && block.length == size) {
    copy_bytes(block.bytes, target, size, lane_index(), warp_lanes);
  } else if (lz4::decode(block, decoded, room)) {
    copy_bytes(decoded, target, size, lane_index(), warp_lanes);
  } else {
    frames.declined[frame] = 1;
  }
}

/// A thread block for each block.
__global__ __launch_bounds__(lz4::LargeBlock::threads,
                             1024 / lz4::LargeBlock::threads) void expand_large_blocks(const DeviceFrames frames,
                                                                                       std::uint8_t* expanded) {
  extern __shared__ uint4 dynamic_shared[];
  const std::uint32_t frame = blockIdx.y;
  const std::uint32_t number = blockIdx.x;
  if (__syncthreads_or(frames.declined[frame] != 0) != 0) return;
  const DeviceChunk chunk = frames.chunks[frame];
  const bool bare = frames.blocking.framing == Framing::bare;
  const std::uint32_t start = bare ? 0 : frames.starts_of(frame)[number] + 4;
  const std::uint32_t length = (bare ? chunk.size : frames.starts_of(frame)[number + 1]) - start;
  if (threadIdx.x < warp_lanes) copy_tail(frames, expanded, frame, number);
  const std::uint32_t size = frames.blocking.size_of(number);
  std::uint8_t* const target = target_of(frames, expanded, frame, number);
  auto& shared = *reinterpret_cast<lz4::LargeBlock::Shared*>(dynamic_shared);
  if (frames.blocking.framing == Framing::hdf5 && length == size) {
    copy_bytes(chunk.bytes + start, target, size, threadIdx.x, blockDim.x);
  } else if (!lz4::LargeBlock(chunk.bytes + start, length, target, size, shared).decode()) {
    frames.declined[frame] = 1;
  }
}

}  // namespace

bool configure_expanding_kernels() {
  allow_shared_memory(expand_small_blocks, largest_warp_block);
  return allow_shared_memory(expand_large_blocks, sizeof(lz4::LargeBlock::Shared));
}

void expand_blocks(const DeviceFrames& frames, std::uint8_t* expanded, cudaStream_t stream) {
  const Blocking& blocking = frames.blocking;
  if (!blocking.suits_a_warp()) {
    expand_large_blocks<<<dim3(blocking.count, frames.count), lz4::LargeBlock::threads, sizeof(lz4::LargeBlock::Shared),
                          stream>>>(frames, expanded);
    return;
  }
  const std::uint32_t room = (blocking.block_bytes + 15) / 16 * 16;
  const std::uint32_t warps = std::clamp(2 * tile_bytes / room, 1U, 4U);
  const dim3 grid((blocking.count + warps - 1) / warps, frames.count);
  expand_small_blocks<<<grid, warps * warp_lanes, warps * room, stream>>>(frames, expanded, room);
}

}  // namespace ringstream::gpu
