#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "gpu/kernels/tile_layout.hpp"

namespace ringstream::gpu {

struct DeviceChunk {
  const std::uint8_t* bytes;
  /// Where its part of `DeviceFrames::sequences` starts.
  std::uint64_t first_sequence;
  std::uint32_t size;
};

enum class Framing : std::uint8_t {
  /// Blocks of bit planes. The last pixels, if fewer than eight, follow raw.
  bitshuffle,
  /// Blocks of pixels. One that is as long as its pixels is not compressed.
  hdf5,
  /// One block of pixels, with neither header nor length.
  bare,
};

/// Up to this size a warp decodes a block in shared memory.
inline constexpr std::uint32_t largest_warp_block = 32768;

/// How the chunks of a pass are cut into LZ4 blocks.
struct Blocking {
  Framing framing;
  /// What their headers must state.
  std::uint32_t stated_bytes;
  /// The bytes of a frame that blocks hold.
  std::uint32_t covered_bytes;
  /// What each but the last decodes to.
  std::uint32_t block_bytes;
  std::uint32_t count;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t size_of(std::uint32_t block) const {
    return block + 1 < count ? block_bytes : covered_bytes - block * block_bytes;
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr bool suits_a_warp() const {
    return framing != Framing::bare && block_bytes <= largest_warp_block;
  }

  /// Then `load_tile` decodes them itself. Others go through `expand_blocks`.
  [[nodiscard]] constexpr bool blocks_are_tiles() const {
    return framing == Framing::bitshuffle && (block_bytes == tile_bytes || (count <= 1 && block_bytes < tile_bytes));
  }
};

/// Frames in device memory, and what the card has found out about their chunks.
struct DeviceFrames {
  const DeviceChunk* chunks;
  std::uint32_t count;
  std::uint32_t pixels;
  std::uint32_t bits;
  /// Bitshuffled, or else plain pixels of the right size, aligned to their type.
  bool compressed;
  /// If not null, the frames lie here one after the other, with no LZ4 left to undo, and `chunks` is not used.
  const std::uint8_t* packed;
  Blocking blocking;

  /// [frame]: 0 if the card takes the chunk, 1 if it is damaged, or else the other block size that it states.
  std::uint32_t* declined;
  /// [frame, blocks + 1]: where each block's length prefix, and then the raw tail, starts.
  std::uint32_t* block_starts;
  /// [frame, blocks]: 0 where the lengths of a block's sequences break a rule of the format.
  std::uint16_t* sequence_counts;
  /// For each LZ4 sequence, the length of its literals in the low half and of its match in the high half.
  std::uint32_t* sequences;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t frame_bytes() const { return pixels * (bits / 8); }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE const std::uint8_t* plain_frame(std::uint32_t frame) const {
    return packed != nullptr ? packed + std::size_t{frame} * frame_bytes() : chunks[frame].bytes;
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t tiles() const {
    return (pixels + TileLayout{bits}.pixels() - 1) / TileLayout{bits}.pixels();
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t* starts_of(std::uint32_t frame) const {
    return block_starts + std::size_t{frame} * (blocking.count + 1);
  }
};

/// Sequences are stored this many at a time, which fills a sector of the cache.
inline constexpr std::uint32_t sequences_per_store = 8;

/// Where a block's sequences start within its frame's. A sequence takes at least three bytes, so the lists cannot meet.
RINGSTREAM_HOST_DEVICE constexpr std::uint32_t sequence_slot(std::uint32_t block_start, std::uint32_t block) {
  return (block_start / (3 * sequences_per_store) + block) * sequences_per_store;
}

/// Checks each chunk's header and framing, and finds its blocks.
void find_blocks(const DeviceFrames& frames, cudaStream_t stream);

/// Lists the sequences of blocks that suit a warp.
void find_sequences(const DeviceFrames& frames, cudaStream_t stream);

/// Undoes LZ4 alone, and writes [frames, frame bytes].
void expand_blocks(const DeviceFrames& frames, std::uint8_t* expanded, cudaStream_t stream);

/// Lets `expand_blocks` use the shared memory that it needs on the current device.
/// Returns whether that has room for blocks that do not suit a warp.
bool configure_expanding_kernels();

}  // namespace ringstream::gpu
