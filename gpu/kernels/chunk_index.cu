#include <algorithm>
#include <bit>

#include "gpu/kernels/chunk_index.hpp"
#include "gpu/kernels/launch.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t header_bytes = 12;
/// Twice what LZ4 can make of a tile; keeps positions within 16 bits.
constexpr std::uint32_t longest_block = 2 * tile_bytes;

constexpr std::uint32_t walk_threads = 512;
constexpr std::uint32_t vectors_per_thread = 4;
constexpr std::uint32_t window_bytes = walk_threads * vectors_per_thread * sizeof(uint4);
/// Windows overlap, so that a length prefix is never cut in two.
constexpr std::uint32_t window_stride = window_bytes - sizeof(uint4);

__device__ std::uint32_t big_endian(const std::uint8_t* bytes) {
  return bytes[0] << 24U | bytes[1] << 16U | bytes[2] << 8U | bytes[3];
}

__device__ bool header_fits(const DeviceChunk& chunk, std::uint32_t frame_bytes) {
  if (chunk.size < header_bytes) return false;
  const std::uint32_t block_bytes = big_endian(chunk.bytes + 8);
  return big_endian(chunk.bytes) == 0 && big_endian(chunk.bytes + 4) == frame_bytes &&
         (block_bytes == tile_bytes || block_bytes == 0);
}

/// The aligned 16 bytes at `position`, with zeros for those beyond the chunk.
__device__ uint4 load_vector(const DeviceChunk& chunk, std::uint32_t position) {
  if (position + sizeof(uint4) <= chunk.size) return __ldg(reinterpret_cast<const uint4*>(chunk.bytes + position));
  std::uint64_t halves[2] = {};
  for (std::uint32_t index = 0; position + index < chunk.size; ++index) {
    const std::uint64_t shifted = std::uint64_t{chunk.bytes[position + index]} << (index % 8 * 8);
    halves[0] |= index < 8 ? shifted : 0;
    halves[1] |= index < 8 ? 0 : shifted;
  }
  return make_uint4(halves[0], halves[0] >> 32U, halves[1], halves[1] >> 32U);
}

/// Follows a chunk's chain of length prefixes.
struct BlockWalk {
  std::uint32_t* starts;
  std::uint32_t blocks;
  std::uint32_t chunk_size;
  std::uint32_t block = 0;
  std::uint32_t position = header_bytes;
  bool broken = false;

  /// Goes on while the next prefix lies in `bytes`, which hold the chunk from `first` up to `end`.
  __device__ void advance(const std::uint8_t* bytes, std::uint32_t first, std::uint32_t end) {
    while (block < blocks && !broken && position + 4 <= end) {
      const std::uint32_t length = big_endian(bytes + (position - first));
      starts[block++] = position;
      position += 4 + length;
      broken = length == 0 || length > longest_block || position > chunk_size;
    }
  }
};

/// One thread block a frame. Each step of the walk depends on the last, so in global memory it would wait for a miss
/// a thousand times; instead all threads stream the chunk through shared memory while one walks.
__global__ __launch_bounds__(walk_threads) void find_blocks(const DeviceFrames frames) {
  __shared__ uint4 window[window_bytes / sizeof(uint4)];
  const std::uint32_t frame = blockIdx.x;
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t pixel_bytes = frames.bits / 8;
  if (!header_fits(chunk, frames.pixels * pixel_bytes)) {
    if (threadIdx.x == 0) frames.declined[frame] = 1;
    return;
  }

  BlockWalk walk{frames.block_starts + std::size_t{frame} * (frames.blocks() + 1), frames.blocks(), chunk.size};
  const std::uint32_t aligned_start = -reinterpret_cast<std::uintptr_t>(chunk.bytes) % sizeof(uint4);
  if (threadIdx.x == 0) walk.advance(chunk.bytes, 0, min(chunk.size, aligned_start + 4));

  uint4 incoming[vectors_per_thread];
  const auto fetch = [&](std::uint32_t first) {
    for (std::uint32_t index = 0; index < vectors_per_thread; ++index) {
      incoming[index] = load_vector(chunk, first + (index * walk_threads + threadIdx.x) * sizeof(uint4));
    }
  };
  fetch(aligned_start);
  for (std::uint32_t first = aligned_start; first < chunk.size; first += window_stride) {
    for (std::uint32_t index = 0; index < vectors_per_thread; ++index) {
      window[index * walk_threads + threadIdx.x] = incoming[index];
    }
    __syncthreads();
    fetch(first + window_stride);
    if (threadIdx.x == 0) {
      walk.advance(reinterpret_cast<const std::uint8_t*>(window), first, min(chunk.size, first + window_bytes));
    }
    __syncthreads();
  }

  if (threadIdx.x != 0) return;
  walk.starts[walk.blocks] = walk.position;
  const bool whole = walk.block == walk.blocks && walk.position + frames.pixels % 8 * pixel_bytes == chunk.size;
  frames.declined[frame] = walk.broken || !whole;
}

/// Lists a block's tokens. Returns their number, or 0 unless the block ends exactly with a sequence's literals.
/// One byte a turn, whatever it is, so that the lanes of a warp stay together.
__device__ std::uint32_t list_tokens(const std::uint8_t* block, std::uint32_t length, std::uint64_t* list) {
  enum Expected { token, literal_length, match_length } expected = token;
  std::uint32_t count = 0;
  std::uint32_t position = 0;
  std::uint32_t literals = 0;
  bool long_match = false;
  std::uint64_t last_four = 0;
  while (position < length) {
    const std::uint32_t byte = __ldg(block + position);
    bool continues = byte == 255;
    literals += byte;
    if (expected == token) {
      last_four = last_four >> 16U | std::uint64_t{position} << 48U;
      if (++count % 4 == 0) list[count / 4 - 1] = last_four;
      literals = byte >> 4U;
      long_match = byte % 16 == 15;
      continues = literals == 15;
    }
    ++position;
    if (expected == match_length) {
      expected = continues ? match_length : token;
    } else if (continues) {
      expected = literal_length;
    } else {
      position += literals + 2;
      expected = long_match ? match_length : token;
    }
  }
  if (count % 4 != 0) list[count / 4] = last_four >> (64 - 16 * (count % 4));
  return position == length + 2 ? count : 0;
}

/// One thread a block: finding tokens is serial, and would idle 31 lanes of the warp that later decodes it.
/// Neighbouring threads take the same block of different frames, which have about as many tokens.
/// Only every `spacing`th thread works.
__global__ void find_sequences(const DeviceFrames frames, std::uint32_t spacing) {
  if (threadIdx.x % spacing != 0) return;
  const std::uint32_t index = (blockIdx.x * blockDim.x + threadIdx.x) / spacing;
  const std::uint32_t frame = index % frames.count;
  const std::uint32_t block = index / frames.count;
  if (block >= frames.blocks() || frames.declined[frame] != 0) return;
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t* start = frames.block_starts + std::size_t{frame} * (frames.blocks() + 1) + block;
  auto* list = reinterpret_cast<std::uint64_t*>(frames.tokens + chunk.first_token + token_slot(start[0], block));
  frames.sequence_counts[std::size_t{frame} * frames.blocks() + block] =
      list_tokens(chunk.bytes + start[0] + 4, start[1] - start[0] - 4, list);
}

/// A warp waits at every step for its slowest lane's load. So while the card has warps to spare, each gets few blocks.
std::uint32_t spacing_for(std::uint32_t blocks) {
  constexpr std::uint32_t spare_threads = 1U << 16U;
  return std::bit_floor(std::clamp(spare_threads / blocks, 1U, 32U));
}

}  // namespace

void index_chunks(const DeviceFrames& frames, cudaStream_t stream) {
  constexpr std::uint32_t threads = 64;
  launch_ahead(find_blocks, frames.count, walk_threads, stream, frames);
  if (frames.blocks() == 0) return;
  const std::uint32_t blocks = frames.count * frames.blocks();
  const std::uint32_t spacing = spacing_for(blocks);
  launch_ahead(find_sequences, (blocks * spacing + threads - 1) / threads, threads, stream, frames, spacing);
}

}  // namespace ringstream::gpu
