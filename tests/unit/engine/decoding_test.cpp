#include <algorithm>

#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

/// Each damaged copy has a sound neighbour.
Frames damaged_frames(const FrameFormat& format, Content content, std::size_t random_changes, Random& random) {
  Frames frames{format};
  frames.add(content, random);
  const ByteVector sound = frames.chunks.front();
  for (const ByteVector& copy : damaged_copies(format, sound, random_changes, random)) {
    frames.add_chunk(copy);
    if (frames.chunks.size() % 3 == 0) frames.add_chunk(sound);
  }
  return frames;
}

Frames part_of(const Frames& frames, std::size_t first, std::size_t count) {
  Frames part{frames.format};
  for (std::size_t frame = first; frame < std::min(first + count, frames.chunks.size()); ++frame) {
    part.add_chunk(frames.chunks[frame]);
  }
  return part;
}

std::shared_ptr<Plan> pattern_plan(Shape shape, Random& random) {
  auto plan = linear_plan(shape, random);
  plan->integrations.resize(1);
  return plan;
}

TEST_P(EngineTest, ReadsEveryTypeAndCodec) {
  const auto plan = linear_plan(odd_shape, random);
  for (const DataType type : pixel_types) {
    for (const Codec codec : codecs) {
      Frames frames{{odd_shape, type, codec}};
      frames.add_mixed(codec == Codec::bitshuffle_lz4 ? 7 : 4, random);
      EXPECT_TRUE(decompresses(frames));
      EXPECT_TRUE(reduces(plan, frames));
    }
  }
}

TEST_P(EngineTest, ReadsEveryTypeBriefly) {
  const auto plan = linear_plan(brief_shape, random);
  for (const DataType type : pixel_types) {
    Frames frames{{brief_shape, type}};
    EXPECT_TRUE(reduces(plan, frames.add(Content::patchy, random)));
    EXPECT_TRUE(reduces(plan, frames.add_mixed(8, random)));
    EXPECT_TRUE(decompresses(frames));
    EXPECT_TRUE(sparsifies(plan, frames, 2));
  }
  EXPECT_TRUE(reduces(plan, Frames{{brief_shape, DataType::uint16, Codec::raw}}.add_mixed(5, random)));
}

TEST_P(EngineTest, ReadsOddShapes) {
  for (const Shape shape : {Shape{1, 1},
                            {1, 7},
                            {8, 1},
                            {3, 3},
                            {5, 8},
                            {1, 255},
                            {32, 64},
                            {1, 2049},
                            {3, 1365},
                            {64, 64},
                            {1, 4103},
                            {8, 513},
                            {8191, 1},
                            {2, 4100},
                            {128, 128},
                            {5, 3277}}) {
    const auto plan = pattern_plan(shape, random);
    for (const DataType type : {DataType::uint8, DataType::uint16, DataType::uint32}) {
      Frames frames{{shape, type, random.chance(0.7) ? Codec::bitshuffle_lz4 : codecs[random.below(codecs.size())]}};
      frames.add(Content::incompressible, random).add_mixed(random.below(2) * 5, random);
      EXPECT_TRUE(decompresses(frames));
      EXPECT_TRUE(reduces(plan, frames));
      EXPECT_TRUE(sparsifies(plan, frames, 1));
    }
  }
}

TEST_P(EngineTest, ReadsAnyMixOfBlockSizes) {
  const auto plan = pattern_plan(odd_shape, random);
  for (const DataType type : {DataType::uint8, DataType::uint16, DataType::int32}) {
    for (const Codec codec : {Codec::bitshuffle_lz4, Codec::bitshuffle_zstd, Codec::lz4_hdf5}) {
      Frames frames{{odd_shape, type, codec}};
      for (const std::size_t block_bytes : {8192, 96, 1024, 4096, 8160, 8192, 16384, 40000, 1 << 30}) {
        frames.block_bytes = block_bytes;
        frames.add(Content::patchy, random);
      }
      frames.block_bytes = codec == Codec::lz4_hdf5 ? 1001 : default_block_bytes;
      frames.add(Content::noise, random);
      // A shuffled chunk may state 0 for the default.
      if (codec != Codec::lz4_hdf5) std::fill_n(frames.chunks.back().begin() + 8, 4, std::byte{0});
      EXPECT_TRUE(decompresses(frames));
      EXPECT_TRUE(reduces(plan, frames));
    }
  }
}

TEST_P(EngineTest, ReadsLargeFrames) {
  const Shape shape{701, 523};
  const auto plan = pattern_plan(shape, random);
  // Whole tiles without an unmasked pixel.
  std::fill_n(plan->mask.values.begin() + 100'000, 40'000, 1);
  Frames frames{{shape, DataType::uint16}};
  EXPECT_TRUE(reduces(plan, frames.add(Content::patchy, random)));
  frames.add(Content::sparse, random, 2).add(Content::noise, random);
  frames.block_bytes = 200'000;
  frames.add(Content::patchy, random);
  // As many blocks as a 16M frame has.
  frames.block_bytes = 160;
  frames.add(Content::noise, random);

  // Damage counts even where every pixel is masked.
  ByteVector chunk = frames.chunks[3];
  std::vector<ChunkBlock> blocks;
  ASSERT_EQ(find_blocks(frames.format, chunk, blocks), ChunkFault::none);
  std::fill_n(chunk.begin() + (blocks[29].data.data() - chunk.data()), blocks[29].data.size(), std::byte{255});
  ASSERT_EQ(frames.add_chunk(chunk).faults.back(), ChunkFault::corrupt);
  EXPECT_TRUE(reduces(plan, frames));
  EXPECT_TRUE(decompresses(frames));
  EXPECT_TRUE(sparsifies(plan, frames, 30));
}

TEST_P(EngineTest, ReadsContrivedSequencesBriefly) {
  const auto plan = pattern_plan(brief_shape, random);
  for (const DataType type : {DataType::uint8, DataType::uint16, DataType::uint32}) {
    Frames frames{{brief_shape, type}};
    for (int frame = 0; frame < 24; ++frame) {
      frames.add_chunk(contrived_chunk(frames.format, random));
      ASSERT_EQ(frames.faults.back(), ChunkFault::none);
      ASSERT_TRUE(frames.pixels.back() == naive_decode(frames.format, frames.chunks.back()));
    }
    EXPECT_TRUE(decompresses(frames));
    EXPECT_TRUE(reduces(plan, frames));
  }
}

TEST_P(EngineTest, RejectsDamagedChunksAlone) {
  const auto plan = pattern_plan(brief_shape, random);
  for (const Codec codec : codecs) {
    for (const DataType type : {DataType::uint8, DataType::uint16, DataType::uint32}) {
      if (codec != Codec::bitshuffle_lz4 && type != DataType::uint32) continue;
      const Frames frames = damaged_frames({brief_shape, type, codec}, Content::noise, 24, random);
      EXPECT_EQ(std::count(frames.faults.begin(), frames.faults.end(), ChunkFault::corrupt) > 20, codec != Codec::raw);
      EXPECT_TRUE(reduces(plan, frames));
      EXPECT_TRUE(decompresses(frames));
      EXPECT_TRUE(sparsifies(plan, frames, 30));
    }
  }
}

TEST_P(EngineTest, RejectsDamagedChunksBriefly) {
  const auto plan = pattern_plan(brief_shape, random);
  const Frames frames = damaged_frames({brief_shape}, Content::sparse, 12, random);
  EXPECT_TRUE(reduces(plan, frames));
  EXPECT_TRUE(decompresses(frames));
  for (std::size_t first = 0; first < frames.chunks.size(); first += 12) {
    EXPECT_TRUE(reduces(plan, part_of(frames, first, 1 + first / 12 % 4)));
  }
  EXPECT_TRUE(reduces(mixed_plan(brief_shape, random), part_of(frames, frames.chunks.size() - 9, 9)));
  EXPECT_TRUE(reduces(masked_plan(brief_shape, random), frames));

  // Each in an allocation of its own, beyond which a sanitizer sees every access.
  std::vector<Buffer> copies;
  Batch batch{.format = frames.format, .memory = engine->memory()};
  for (const ByteVector& chunk : frames.chunks) {
    batch.chunks.emplace_back(copies.emplace_back(worker->copy(chunk, Memory::host, engine->memory())).bytes());
  }
  EXPECT_TRUE(reduces(plan, frames, batch, Memory::host));
  EXPECT_TRUE(decompresses(frames, batch, Memory::host));
}

}  // namespace
}  // namespace ringstream::testing
