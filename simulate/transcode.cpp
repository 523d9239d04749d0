#include "simulate/transcode.hpp"

#include "core/errors.hpp"

namespace ringstream {

void add_transcoded(OutgoingImage& image, std::string channel, FrameFormat format, Buffer chunk, Codec codec) {
  if (format.codec != codec) {
    const auto check = [](ChunkFault fault) {
      if (fault != ChunkFault::none) throw InputError("{}", describe(fault));
    };
    // The framing shows whether the chunk can hold the frame that it claims, before memory is taken for that.
    std::vector<ChunkBlock> blocks;
    check(find_blocks(format, chunk.bytes(), blocks));
    constexpr std::size_t best_lz4_ratio = 255;
    if (format.codec == Codec::lz4_block && chunk.size() < format.frame_bytes() / best_lz4_ratio)
      check(ChunkFault::truncated);
    const Buffer pixels = Buffer::allocate(format.frame_bytes());
    check(decode_chunk(format, chunk.bytes(), pixels.bytes()));
    format.codec = codec;
    chunk = Buffer::copy_of<std::byte>(encode_chunk(format, pixels.bytes()));
  }
  image.add_channel(std::move(channel), format, std::move(chunk));
}

}  // namespace ringstream
