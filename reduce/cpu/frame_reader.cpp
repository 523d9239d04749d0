#include "reduce/cpu/frame_reader.hpp"

#include <algorithm>

#include "reduce/cpu/prefetch.hpp"

namespace ringstream::cpu {
namespace {

/// Frames take turns tile by tile, which is too short for the processor to notice that each is read in order.
void prefetch_block(Bytes data) {
  for (std::size_t at = 0; at < std::min(data.size(), default_block_bytes); at += 64) {
    prefetch(data.data() + at);
  }
}

}  // namespace

void FrameReader::open(const FrameFormat& format, Bytes chunk) {
  element_bytes_ = size_of(format.type);
  fault_ = find_blocks(format, chunk, blocks_);
}

bool FrameReader::splits_every(std::size_t bytes) const {
  return std::all_of(blocks_.begin(), blocks_.end(), [bytes](const ChunkBlock& block) {
    return block.coding == BlockCoding::stored || block.offset % bytes + block.size <= bytes;
  });
}

void FrameReader::decode(std::size_t begin, std::size_t end, std::byte* output) {
  auto block = std::partition_point(blocks_.begin(), blocks_.end(),
                                    [begin](const ChunkBlock& one) { return one.offset + one.size <= begin; });
  for (; block != blocks_.end() && block->offset < end && sound(); ++block) {
    if (block->coding == BlockCoding::stored) {
      const std::size_t from = std::max(begin, block->offset);
      const std::size_t to = std::min(end, block->offset + block->size);
      std::memcpy(output + (from - begin), block->data.data() + (from - block->offset), to - from);
    } else if (block->offset >= begin) {
      if (block + 1 != blocks_.end()) prefetch_block(block[1].data);
      if (!decode_block(*block, element_bytes_, output + (block->offset - begin))) fault_ = ChunkFault::corrupt;
    }
  }
}

}  // namespace ringstream::cpu
