#include <gtest/gtest.h>

#include <algorithm>

#include "core/errors.hpp"
#include "protocol/bitshuffle.hpp"
#include "tests/unit/engine/samples.hpp"

namespace ringstream::testing {
namespace {

ByteVector from_hex(const std::string& text) {
  ByteVector bytes;
  for (std::size_t place = 0; place < text.size(); place += 2) {
    if (text[place] == ' ') ++place;
    bytes.push_back(static_cast<std::byte>(std::stoi(text.substr(place, 2), nullptr, 16)));
  }
  return bytes;
}

constexpr FrameFormat nine_pixels{.shape = {1, 9}};

std::string_view verdict(const std::string& hex, Codec codec = Codec::bitshuffle_lz4) {
  ByteVector pixels(nine_pixels.frame_bytes());
  return name_of(decode_chunk({.shape = nine_pixels.shape, .codec = codec}, from_hex(hex), pixels));
}

TEST(Chunk, ReadsAChunkOfTheBitshuffleLibrary) {
  const ByteVector chunk = from_hex("0000000000000012 00002000 0000000c 340506000100500000000080 3412");
  const ByteVector expected = from_hex("0100 0200 0300 0000 0000 0000 0000 0080 3412");
  ByteVector pixels(expected.size());
  EXPECT_EQ(decode_chunk(nine_pixels, chunk, pixels), ChunkFault::none);
  EXPECT_EQ(pixels, expected);
  EXPECT_EQ(naive_decode(nine_pixels, chunk), expected);
}

TEST(Chunk, NamesEachFault) {
  EXPECT_EQ(verdict("0000000000000012 00000000 0000000c 340506000100500000000080 3412"), "none");
  EXPECT_EQ(verdict("0000000000000012 000020"), "truncated");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000"), "truncated");
  EXPECT_EQ(verdict("0000000000000012 00002000 ffffffff 340506000100500000000080 3412"), "truncated");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 340506000100500000000080 34"), "truncated");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 340506000100500000000080 341200"), "wrong_size");
  EXPECT_EQ(verdict("0000000100000012 00002000 0000000c 340506000100500000000080 3412"), "wrong_size");
  EXPECT_EQ(verdict("0000000000000012 00002008 0000000c 340506000100500000000080 3412"), "bad_block_size");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 340506000400500000000080 3412"), "corrupt");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 340506000000500000000080 3412"), "corrupt");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 330506000100500000000080 3412"), "corrupt");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 330506000100500000000080 34"), "truncated");
  EXPECT_EQ(verdict("0000000000000012 00002000 0000000c 340506000100500000000080 3412", Codec::bitshuffle_zstd),
            "corrupt");
  EXPECT_EQ(verdict("0000000000000012 00000000", Codec::lz4_hdf5), "bad_block_size");
  EXPECT_EQ(verdict("", Codec::lz4_block), "truncated");
  EXPECT_EQ(verdict("1001", Codec::lz4_block), "corrupt");
  EXPECT_EQ(verdict(std::string(34, '0'), Codec::raw), "truncated");
  EXPECT_EQ(verdict(std::string(38, '0'), Codec::raw), "wrong_size");
}

TEST(Chunk, RefusesMillionsOfBlocksBeforeListingThem) {
  const FrameFormat format{{2048, 2049}, DataType::uint8, Codec::lz4_hdf5};
  ByteVector chunk = from_hex("0000000000400800 00000001");
  chunk.resize(chunk.size() + 4 * format.frame_bytes());
  std::vector<ChunkBlock> blocks;
  EXPECT_EQ(find_blocks(format, chunk, blocks), ChunkFault::bad_block_size);
  EXPECT_EQ(blocks.capacity(), 0U);
}

TEST(Chunk, ShufflesAsTheBitLoopDoes) {
  Random random;
  for (const std::size_t element_bytes : {1, 2, 4, 8}) {
    for (const std::size_t elements : {8, 120, 128, 256, 264, 1000, 4096}) {
      ByteVector planes(elements * element_bytes);
      for (std::byte& byte : planes) byte = static_cast<std::byte>(random.next());
      ByteVector plain(planes.size());
      ByteVector again(planes.size());
      unshuffle_bits(planes, element_bytes, plain.data());
      shuffle_bits(plain, element_bytes, again.data());
      EXPECT_TRUE(plain == naive_unshuffle(planes, element_bytes)) << elements << " of " << element_bytes;
      EXPECT_TRUE(again == planes) << elements << " of " << element_bytes;
    }
  }
}

TEST(Chunk, WritesWhatANaiveDecoderReads) {
  Random random;
  for (const DataType type : {DataType::uint8, DataType::uint16, DataType::int32, DataType::float64}) {
    for (const Codec codec : {Codec::bitshuffle_lz4, Codec::lz4_block, Codec::lz4_hdf5}) {
      for (const std::size_t block_bytes : {0, 192, 1 << 20}) {
        Frames frames{.format = {{47, 101}, type, codec}, .block_bytes = block_bytes};
        frames.add_mixed(4, random);
        for (std::size_t frame = 0; frame < 4; ++frame) {
          ByteVector pixels(frames.format.frame_bytes());
          ASSERT_EQ(decode_chunk(frames.format, frames.chunks[frame], pixels), ChunkFault::none);
          ASSERT_TRUE(pixels == frames.pixels[frame]) << text_of(frames.format);
          ASSERT_TRUE(pixels == naive_decode(frames.format, frames.chunks[frame])) << text_of(frames.format);
        }
      }
    }
  }
}

TEST(Chunk, RefusesToWriteAnIllegalChunk) {
  EXPECT_THROW(encode_chunk(nine_pixels, ByteVector(17)), InputError);
  EXPECT_THROW(encode_chunk(nine_pixels, ByteVector(18), 24), InputError);
}

}  // namespace
}  // namespace ringstream::testing
