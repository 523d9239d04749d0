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

/// Byte `index` of a plane of a frame's last tile, whose block has shorter planes and is followed by raw pixels.
template <std::uint32_t Bits>
__device__ std::uint32_t last_tile_byte(const std::uint8_t* tile, std::uint32_t pixels, const std::uint8_t* raw_tail,
                                        std::uint32_t plane, std::uint32_t index) {
  if (index < pixels / 8) return tile[plane * (pixels / 8) + index];
  std::uint32_t byte = 0;
  for (std::uint32_t pixel = 0; index == pixels / 8 && pixel < pixels % 8; ++pixel) {
    byte |= (raw_tail[pixel * (Bits / 8) + plane / 8] >> (plane % 8) & 1U) << pixel;
  }
  return byte;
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
#pragma unroll 1
  for (std::uint32_t column = lane_index(); column < layout.columns(); column += warp_lanes) {
    std::uint32_t words[Bits] = {};
#pragma unroll
    for (std::uint32_t pixel = 0; pixel < 32; ++pixel) {
      const std::uint32_t value = 32 * column + pixel < pixels ? __ldg(source + 32 * column + pixel) : 0;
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

template <std::uint32_t Bits>
__device__ bool decode_tile(const DeviceFrames& frames, std::uint32_t frame, std::uint32_t number, std::uint32_t pixels,
                            std::uint8_t* tile, lz4::Match* scratch) {
  constexpr std::uint32_t tile_pixels = TileLayout{Bits}.pixels();
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t blocks = (frames.pixels / 8 * 8 + tile_pixels - 1) / tile_pixels;
  const std::uint32_t* starts = frames.block_starts + std::size_t{frame} * (blocks + 1);
  if (number < blocks) {
    const std::uint32_t start = starts[number];
    const lz4::Block block{chunk.bytes + start + 4, starts[number + 1] - start - 4,
                           frames.tokens + chunk.first_token + token_slot(start, number),
                           frames.sequence_counts[std::size_t{frame} * blocks + number]};
    if (!lz4::decode(block, tile, pixels / 8 * Bits, scratch)) return false;
  }
  if (pixels < tile_pixels) widen_last_tile<Bits>(tile, pixels, chunk.bytes + starts[blocks]);
  return true;
}

/// Returns false if there is no such frame or it is declined, which a bad block here makes it.
template <std::uint32_t Bits>
__device__ bool load_tile(const DeviceFrames& frames, std::uint32_t frame, std::uint32_t number, std::uint8_t* tile,
                          lz4::Match* scratch) {
  constexpr std::uint32_t tile_pixels = TileLayout{Bits}.pixels();
  // Other thread blocks may decline the frame at any time; the vote keeps the warp of one mind.
  if (frame >= frames.count || __any_sync(all_lanes, frames.declined[frame] != 0)) return false;
  const std::uint32_t pixels = min(tile_pixels, frames.pixels - number * tile_pixels);
  if (!frames.compressed) {
    const auto* source = reinterpret_cast<const Unsigned<Bits>*>(frames.plain_frame(frame));
    load_plain_tile<Bits>(source + std::size_t{number} * tile_pixels, pixels, tile);
  } else if (!decode_tile<Bits>(frames, frame, number, pixels, tile, scratch)) {
    frames.declined[frame] = 1;
    return false;
  }
  __syncwarp();
  return true;
}

}  // namespace ringstream::gpu
