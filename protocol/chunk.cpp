#include "protocol/chunk.hpp"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "core/errors.hpp"
#include "protocol/bitshuffle.hpp"
#include "protocol/byte_offset.hpp"
#include "protocol/lz4.hpp"

namespace ringstream {
namespace {

constexpr std::size_t block_prefix_bytes = 4;
/// The list of blocks takes ten times the memory of their prefixes. The largest frame has 2^16 of the default size.
constexpr std::size_t most_chunk_blocks = std::size_t{1} << 22U;

template <std::size_t bytes>
std::uint64_t chunk_field(const std::byte* field) {
  std::uint64_t value = 0;
#pragma GCC unroll 8
  for (std::size_t index = 0; index < bytes; ++index) value = value << 8U | std::to_integer<unsigned>(field[index]);
  return value;
}

/// Walks the length prefixes of the blocks that hold the first `covered` bytes of the frame, and drops them from
/// `rest`.
ChunkFault walk_blocks(Bytes& rest, std::size_t covered, std::size_t block_bytes, BlockCoding coding,
                       std::vector<ChunkBlock>& blocks) {
  for (std::size_t offset = 0; offset < covered; offset += block_bytes) {
    if (rest.size() < block_prefix_bytes) return ChunkFault::truncated;
    const std::size_t length = chunk_field<block_prefix_bytes>(rest.data());
    rest = rest.subspan(block_prefix_bytes);
    if (length > rest.size()) return ChunkFault::truncated;
    const std::size_t size = std::min(block_bytes, covered - offset);
    const bool stored = coding == BlockCoding::lz4 && length == size;
    blocks.push_back({rest.first(length), offset, size, stored ? BlockCoding::stored : coding});
    rest = rest.subspan(length);
    // Each prefix would else be a wait for memory. Blocks have much the same length as their neighbours.
    const std::size_t guess = 4 * (length + block_prefix_bytes);
    for (std::size_t at = guess - std::min<std::size_t>(guess, 256); at < std::min(guess + 256, rest.size());
         at += 64) {
      __builtin_prefetch(rest.data() + at, 0, 2);
    }
  }
  return ChunkFault::none;
}

ChunkFault find_stored_end(Bytes rest, std::size_t offset, std::size_t frame_bytes, std::vector<ChunkBlock>& blocks) {
  if (rest.size() < frame_bytes - offset) return ChunkFault::truncated;
  if (rest.size() > frame_bytes - offset) return ChunkFault::wrong_size;
  if (!rest.empty()) blocks.push_back({rest, offset, rest.size(), BlockCoding::stored});
  return ChunkFault::none;
}

bool expand_zstd(Bytes data, std::span<std::byte> output) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  return ZSTD_decompressDCtx(context.get(), output.data(), output.size(), data.data(), data.size()) == output.size();
}

bool expand_shuffled(const ChunkBlock& block, std::size_t element_bytes, std::byte* planes, std::byte* output) {
  const auto expand = block.coding == BlockCoding::shuffled_lz4 ? expand_lz4 : expand_zstd;
  if (!expand(block.data, {planes, block.size})) return false;
  unshuffle_bits({planes, block.size}, element_bytes, output);
  return true;
}

}  // namespace

std::string_view name_of(ChunkFault fault) {
  switch (fault) {  // clang-format off
    case ChunkFault::none: return "none";
    case ChunkFault::truncated: return "truncated";
    case ChunkFault::wrong_size: return "wrong_size";
    case ChunkFault::bad_block_size: return "bad_block_size";
    case ChunkFault::negative_counts: return "negative_counts";
    case ChunkFault::corrupt: break;
  }  // clang-format on
  return "corrupt";
}

std::string_view describe(ChunkFault fault) {
  switch (fault) {  // clang-format off
    case ChunkFault::none: return "the chunk is sound";
    case ChunkFault::truncated: return "the chunk is truncated: it ends before the frame does";
    case ChunkFault::wrong_size: return "the chunk's header or length does not fit the frame's shape and pixel type";
    case ChunkFault::bad_block_size: return "the chunk's header states an illegal block size";
    case ChunkFault::negative_counts:
      return "it holds negative integers other than -1 and -2, and neither its header nor the detector's model says "
             "what they are; set negative_pixels (--negative-pixels) to data if they are measurements, as after "
             "subtracting a dark frame, or to flags if they mark bad pixels";
    case ChunkFault::corrupt: break;
  }  // clang-format on
  return "the chunk is corrupt: a block is not valid compressed data of the expected length";
}

ChunkFault find_blocks(const FrameFormat& format, Bytes chunk, std::vector<ChunkBlock>& blocks) {
  blocks.clear();
  const std::size_t frame_bytes = format.frame_bytes();
  if (format.codec == Codec::raw) return find_stored_end(chunk, 0, frame_bytes, blocks);
  if (format.codec == Codec::lz4_block) {
    if (chunk.empty()) return ChunkFault::truncated;
    blocks.push_back({chunk, 0, frame_bytes, BlockCoding::lz4});
    return ChunkFault::none;
  }
  if (format.codec == Codec::byte_offset) {
    if (chunk.size() < format.shape.pixels()) return ChunkFault::truncated;
    if (chunk.size() > longest_byte_offset * format.shape.pixels()) return ChunkFault::wrong_size;
    blocks.push_back({chunk, 0, frame_bytes, BlockCoding::byte_offset});
    return ChunkFault::none;
  }

  if (chunk.size() < chunk_header_bytes) return ChunkFault::truncated;
  if (chunk_field<8>(chunk.data()) != frame_bytes) return ChunkFault::wrong_size;
  std::size_t block_bytes = chunk_field<4>(chunk.data() + 8);
  std::size_t covered = frame_bytes;
  BlockCoding coding = BlockCoding::lz4;
  if (format.codec == Codec::lz4_hdf5) {
    if (block_bytes == 0 && frame_bytes != 0) return ChunkFault::bad_block_size;
  } else {
    const std::size_t unit = 8 * size_of(format.type);
    if (block_bytes % unit != 0) return ChunkFault::bad_block_size;
    if (block_bytes == 0) block_bytes = default_block_bytes;
    covered -= covered % unit;
    coding = format.codec == Codec::bitshuffle_lz4 ? BlockCoding::shuffled_lz4 : BlockCoding::shuffled_zstd;
  }
  if (covered > most_chunk_blocks * block_bytes) return ChunkFault::bad_block_size;
  Bytes rest = chunk.subspan(chunk_header_bytes);
  const ChunkFault fault = walk_blocks(rest, covered, block_bytes, coding, blocks);
  return fault != ChunkFault::none ? fault : find_stored_end(rest, covered, frame_bytes, blocks);
}

bool decode_block(const ChunkBlock& block, std::size_t element_bytes, std::byte* output) {
  if (block.coding == BlockCoding::stored) {
    std::memcpy(output, block.data.data(), block.size);
    return true;
  }
  if (block.coding == BlockCoding::lz4) return expand_lz4(block.data, {output, block.size});
  if (block.coding == BlockCoding::byte_offset)
    return expand_byte_offsets(block.data, element_bytes, {output, block.size});
  alignas(64) std::byte usual_planes[4 * default_block_bytes];
  if (block.size <= sizeof usual_planes) return expand_shuffled(block, element_bytes, usual_planes, output);
  thread_local std::vector<std::byte> large_planes;
  if (large_planes.size() < block.size) large_planes.resize(block.size);
  return expand_shuffled(block, element_bytes, large_planes.data(), output);
}

ChunkFault decode_chunk(const FrameFormat& format, Bytes chunk, std::span<std::byte> pixels) {
  if (pixels.size() < format.frame_bytes()) {
    throw Error("cannot decode a frame of {} bytes into {} bytes", format.frame_bytes(), pixels.size());
  }
  std::vector<ChunkBlock> blocks;
  if (const ChunkFault fault = find_blocks(format, chunk, blocks); fault != ChunkFault::none) return fault;
  for (const ChunkBlock& block : blocks) {
    if (!decode_block(block, size_of(format.type), pixels.data() + block.offset)) return ChunkFault::corrupt;
  }
  return ChunkFault::none;
}

}  // namespace ringstream
