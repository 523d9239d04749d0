#pragma once

// Brings one tile of one frame into shared memory as bit planes, with one warp.

#include <type_traits>

#include "gpu/kernels/bit_planes.cuh"
#include "gpu/kernels/chunk_index.hpp"
#include "gpu/kernels/lz4.cuh"

namespace ringstream::gpu {

template <std::uint32_t Bits>
using Unsigned =
    std::conditional_t<Bits == 8, std::uint8_t, std::conditional_t<Bits == 16, std::uint16_t, std::uint32_t>>;

/// One plane's byte of the `count` raw pixels that follow a frame's last block.
template <std::uint32_t Bits>
__device__ std::uint32_t raw_tail_byte(const std::uint8_t* raw_tail, std::uint32_t count, std::uint32_t plane) {
  std::uint32_t byte = 0;
#pragma unroll 1
  for (std::uint32_t pixel = 0; pixel < count; ++pixel) {
    byte |= (raw_tail[pixel * (Bits / 8) + plane / 8] >> (plane % 8) & 1U) << pixel;
  }
  return byte;
}

/// Byte `index` of a plane of a frame's last tile, whose block has shorter planes and is followed by raw pixels.
template <std::uint32_t Bits>
__device__ std::uint32_t last_tile_byte(const std::uint8_t* tile, std::uint32_t pixels, const std::uint8_t* raw_tail,
                                        std::uint32_t plane, std::uint32_t index) {
  if (index < pixels / 8) return tile[plane * (pixels / 8) + index];
  return raw_tail_byte<Bits>(raw_tail, index == pixels / 8 ? pixels % 8 : 0, plane);
}

/// Gives the last tile planes of full length, so that nothing later needs a special case. Bytes only move up, so
/// going from the top down overwrites none that is still needed.
template <std::uint32_t Bits>
__device__ __noinline__ void widen_last_tile(std::uint8_t* tile, std::uint32_t pixels, const std::uint8_t* raw_tail) {
  constexpr std::uint32_t columns = TileLayout{Bits}.columns();
#pragma unroll 1
  for (int word = tile_bytes / 4 - warp_lanes + lane_index(); word >= 0; word -= warp_lanes) {
    std::uint32_t value = 0;
    for (std::uint32_t byte = 0; byte < 4; ++byte) {
      value |= last_tile_byte<Bits>(tile, pixels, raw_tail, word / columns, word % columns * 4 + byte) << (8 * byte);
    }
    __syncwarp();
    reinterpret_cast<std::uint32_t*>(tile)[word] = value;
    __syncwarp();
  }
}

/// Plain pixels are turned into planes, so that they take the same way as decoded ones.
template <std::uint32_t Bits>
__device__ void load_plain_tile(const Unsigned<Bits>* source, std::uint32_t pixels, std::uint8_t* tile) {
  constexpr TileLayout layout{Bits};
  constexpr std::uint32_t rows = layout.rows();
  const bool by_vectors = pixels == layout.pixels() && reinterpret_cast<std::uintptr_t>(source) % sizeof(uint4) == 0;
#pragma unroll 1
  for (std::uint32_t column = lane_index(); column < layout.columns(); column += warp_lanes) {
    alignas(16) Unsigned<Bits> values[32];
    if (by_vectors) {
#pragma unroll
      for (std::uint32_t vector = 0; vector < Bits / 4; ++vector) {
        reinterpret_cast<uint4*>(values)[vector] = __ldg(reinterpret_cast<const uint4*>(source + 32 * column) + vector);
      }
    } else {
#pragma unroll
      for (std::uint32_t pixel = 0; pixel < 32; ++pixel) {
        values[pixel] = 32 * column + pixel < pixels ? __ldg(source + 32 * column + pixel) : 0;
      }
    }
    std::uint32_t words[Bits] = {};
#pragma unroll
    for (std::uint32_t pixel = 0; pixel < 32; ++pixel) {
      const std::uint32_t value = values[pixel];
      words[pixel % rows] |= (value & 0xffffU) << (pixel / rows * rows);
      if constexpr (Bits == 32) words[rows + pixel % rows] |= (value >> 16U) << (pixel / rows * rows);
    }
    transpose_bits<rows>(words);
    if constexpr (Bits == 32) transpose_bits<rows>(words + rows);
#pragma unroll
    for (std::uint32_t bit = 0; bit < Bits; ++bit) {
      reinterpret_cast<std::uint32_t*>(tile)[bit * layout.columns() + column] = words[bit];
    }
  }
}

/// Collects a tile's planes, a `Unit` at a time, from a frame's blocks of another size. A group is eight pixels, and
/// has a byte in each plane.
template <std::uint32_t Bits, typename Unit>
__device__ void gather_planes(const std::uint8_t* blocks, const Blocking& blocking, std::uint32_t pixels,
                              std::uint32_t number, std::uint8_t* tile) {
  constexpr std::uint32_t tile_groups = tile_bytes / Bits;
  const std::uint32_t block_groups = blocking.block_bytes / Bits;
#pragma unroll 1
  for (std::uint32_t index = lane_index() * sizeof(Unit); index < tile_groups; index += warp_lanes * sizeof(Unit)) {
    const std::uint32_t group = number * tile_groups + index;
    if (group >= pixels / 8) {
#pragma unroll 1
      for (std::uint32_t plane = 0; plane < Bits; ++plane) {
        tile[plane * tile_groups + index] =
            raw_tail_byte<Bits>(blocks + blocking.covered_bytes, group == pixels / 8 ? pixels % 8 : 0, plane);
      }
      continue;
    }
    const std::uint32_t block = group / block_groups;
    const std::uint32_t plane_bytes = blocking.size_of(block) / Bits;
    const std::uint32_t first = block * blocking.block_bytes + group % block_groups;
#pragma unroll
    for (std::uint32_t plane = 0; plane < Bits; ++plane) {
      *reinterpret_cast<Unit*>(tile + plane * tile_groups + index) =
          __ldg(reinterpret_cast<const Unit*>(blocks + (first + plane * plane_bytes)));
    }
  }
}

/// By words where every plane that the tile draws on starts at one.
template <std::uint32_t Bits>
__device__ void load_expanded_tile(const DeviceFrames& frames, std::uint32_t frame, std::uint32_t number,
                                   std::uint8_t* tile) {
  const Blocking& blocking = frames.blocking;
  const std::uint8_t* const blocks = frames.plain_frame(frame);
  const std::uint32_t last_block_bytes = blocking.size_of(blocking.count - 1);
  const std::uint32_t by_words = blocking.covered_bytes - (last_block_bytes / Bits % 4 == 0 ? 0 : last_block_bytes);
  if ((reinterpret_cast<std::uintptr_t>(blocks) | blocking.block_bytes / Bits) % 4 == 0 &&
      (number + 1) * tile_bytes <= by_words) {
    gather_planes<Bits, std::uint32_t>(blocks, blocking, frames.pixels, number, tile);
  } else {
    gather_planes<Bits, std::uint8_t>(blocks, blocking, frames.pixels, number, tile);
  }
}

/// Other thread blocks may decline the frame at any time; the vote keeps the warp of one mind.
__device__ inline bool is_declined(const DeviceFrames& frames, std::uint32_t frame) {
  return __any_sync(all_lanes, frames.declined[frame] != 0);
}

/// Returns false if there is no such frame or it is declined, which a bad block here makes it.
template <std::uint32_t Bits>
__device__ bool load_tile(const DeviceFrames& frames, std::uint32_t frame, std::uint32_t number, std::uint8_t* tile) {
  constexpr std::uint32_t tile_pixels = TileLayout{Bits}.pixels();
  /// Of all frames together: a few more than a large card works on at once.
  constexpr std::uint32_t tiles_ahead = 4096;
  if (frame >= frames.count) return false;
  const std::uint32_t pixels = min(tile_pixels, frames.pixels - number * tile_pixels);
  const bool in_chunk = frames.compressed && frames.packed == nullptr;
  if (in_chunk && number < frames.blocking.count) {
    // Read before the frame is known to be sound, so that the loads wait together.
    const lz4::Block block = lz4::block_of(frames, frame, number);
    const std::uint32_t later = min(number + (tiles_ahead >> (31 - __clz(frames.count))), frames.blocking.count - 1);
    const lz4::Block later_block = lz4::block_of(frames, frame, later);
    if (is_declined(frames, frame)) return false;
    later_block.prefetch_all();
    if (!lz4::decode(block, tile, tile_bytes)) {
      frames.declined[frame] = 1;
      return false;
    }
  } else if (is_declined(frames, frame)) {
    return false;
  } else if (!frames.compressed) {
    const auto* source = reinterpret_cast<const Unsigned<Bits>*>(frames.plain_frame(frame));
    load_plain_tile<Bits>(source + std::size_t{number} * tile_pixels, pixels, tile);
  } else if (!in_chunk) {
    load_expanded_tile<Bits>(frames, frame, number, tile);
  }
  if (in_chunk && pixels < tile_pixels) {
    widen_last_tile<Bits>(tile, pixels, frames.chunks[frame].bytes + frames.starts_of(frame)[frames.blocking.count]);
  }
  __syncwarp();
  return true;
}

}  // namespace ringstream::gpu
