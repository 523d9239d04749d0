// Changed chunks: every engine must accept and reject what `decode_chunk` does, and give its pixels.

#include <algorithm>

#include "protocol/text.hpp"
#include "tests/fuzz/cases.hpp"
#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

/// A whole block, a short one and a raw tail.
FrameFormat mutable_format(DataType type) { return {{1, (default_block_bytes + 1200) / size_of(type) + 3}, type}; }

/// Of chunks from a compressor, and of contrived ones.
Frames mutated_frames(const FrameFormat& format, Random& random) {
  Frames sound{format};
  for (const Content content : {Content::noise, Content::sparse, Content::periodic}) sound.add(content, random);
  for (int contrived = 0; contrived < 4; ++contrived) sound.add_chunk(contrived_chunk(format, random));
  Frames frames{format};
  for (const ByteVector& chunk : sound.chunks) {
    for (int change = 0; change < 120; ++change) frames.add_chunk(with_changed_sequences(format, chunk, random));
  }
  for (const ByteVector& chunk : {sound.chunks.front(), sound.chunks.back()}) {
    for (const ByteVector& copy : damaged_copies(format, chunk, 30, random)) frames.add_chunk(copy);
  }
  return frames;
}

/// Of one to four frames, whose sequences the card finds with another kernel.
std::vector<Frames> in_small_batches(const Frames& frames) {
  std::vector<Frames> batches;
  for (const ByteVector& chunk : frames.chunks) {
    if (batches.empty() || batches.back().chunks.size() > batches.size() % 4) batches.push_back({frames.format});
    batches.back().add_chunk(chunk);
  }
  return batches;
}

/// Each chunk in an allocation of its own, beyond which a sanitizer sees every access.
struct ChunksApart {
  ChunksApart(const Frames& frames, Worker& worker, Memory memory) : batch{.format = frames.format, .memory = memory} {
    for (const ByteVector& chunk : frames.chunks) {
      batch.chunks.emplace_back(copies.emplace_back(worker.copy(chunk, Memory::host, memory)).bytes());
    }
  }

  std::vector<Buffer> copies;
  Batch batch;
};

TEST(Chunk, JudgesChangedSequencesAsANaiveDecoderDoes) {
  Random random;
  const FrameFormat format = mutable_format(DataType::uint16);
  std::size_t accepted = 0;
  constexpr std::size_t rounds = 1000;
  for (std::size_t round = 0; round < rounds; ++round) {
    const ByteVector chunk = with_changed_sequences(format, contrived_chunk(format, random), random);
    std::vector<ChunkBlock> blocks;
    ASSERT_EQ(find_blocks(format, chunk, blocks), ChunkFault::none);
    bool sound = true;
    for (ChunkBlock block : std::span(blocks).first(2)) {
      block.coding = BlockCoding::lz4;
      ByteVector output(block.size, static_cast<std::byte>(round));
      const bool decoded = decode_block(block, 1, output.data());
      ASSERT_TRUE((decoded ? std::optional(output) : std::nullopt) == naive_lz4(block.data, block.size)) << round;
      sound = sound && decoded;
    }
    accepted += sound;
  }
  EXPECT_GT(accepted, rounds / 5);
  EXPECT_LT(accepted, rounds * 4 / 5);
}

TEST_P(EngineTest, JudgesMutatedChunksBriefly) {
  for (const DataType type : {DataType::uint8, DataType::uint16, DataType::uint32}) {
    const Frames frames = mutated_frames(mutable_format(type), random);
    EXPECT_GT(std::ranges::count(frames.faults, ChunkFault::none), 200);
    EXPECT_GT(std::ranges::count(frames.faults, ChunkFault::corrupt), 400);
    const auto plan = linear_plan(frames.format.shape, random);
    plan->integrations.resize(1);
    EXPECT_TRUE(decompresses(frames));
    EXPECT_TRUE(reduces(plan, frames));
    if (engine->memory() == Memory::host) continue;
    const ChunksApart on_device(frames, *worker, Memory::device);
    EXPECT_TRUE(decompresses(frames, on_device.batch, Memory::device));
    EXPECT_TRUE(reduces(plan, frames, on_device.batch, Memory::host));
    for (const Frames& few : in_small_batches(frames)) ASSERT_TRUE(decompresses(few));
  }
}

/// Blocks that a warp decodes apart from the sums, and those that take a whole thread block and several windows.
TEST_P(EngineTest, JudgesMutatedChunksOfOtherBlocksBriefly) {
  const Shape shape{1, 20'803};
  const auto plan = linear_plan(shape, random);
  plan->integrations.resize(1);
  for (const auto& [codec, block_bytes] : {std::pair{Codec::bitshuffle_lz4, 208},
                                           {Codec::bitshuffle_lz4, 32'768},
                                           {Codec::bitshuffle_lz4, 40'000},
                                           {Codec::lz4_hdf5, 5'001},
                                           {Codec::lz4_hdf5, 32'769},
                                           {Codec::lz4_block, 0}}) {
    SCOPED_TRACE(block_bytes);
    Frames sound{.format = {shape, DataType::uint16, codec}, .block_bytes = static_cast<std::size_t>(block_bytes)};
    for (const Content content : {Content::noise, Content::sparse, Content::zero}) sound.add(content, random);
    for (int more = 0; more < 7; ++more) sound.add_chunk(contrived_chunk(sound.format, random, sound.block_bytes));
    Frames frames = sound;
    for (const ByteVector& chunk : sound.chunks) {
      for (int change = 0; change < 6; ++change) frames.add_chunk(with_changed_sequences(sound.format, chunk, random));
    }
    for (const ByteVector& copy : damaged_copies(sound.format, sound.chunks.front(), 6, random)) frames.add_chunk(copy);
    EXPECT_GT(std::ranges::count(frames.faults, ChunkFault::none), 20);
    EXPECT_GT(std::ranges::count(frames.faults, ChunkFault::corrupt), 20);
    EXPECT_TRUE(decompresses(frames));
    if (engine->memory() == Memory::host) continue;
    EXPECT_TRUE(reduces(plan, frames, ChunksApart(frames, *worker, Memory::device).batch, Memory::host));
    for (const Frames& few : in_small_batches(frames)) ASSERT_TRUE(decompresses(few));
  }
}

TEST_P(EngineTest, JudgesKeptFuzzCasesBriefly) {
  std::size_t tried = 0;
  for (const auto& [name, input] : fuzz::kept_cases("chunk")) {
    SCOPED_TRACE(name);
    const auto kept = fuzz::ChunkCase::read(bytes_of(input));
    if (!kept || !is_pixel_type(kept->format.type)) continue;
    Frames frames{kept->format};
    frames.add_chunk({kept->chunk.begin(), kept->chunk.end()});
    EXPECT_TRUE(decompresses(frames));
    EXPECT_TRUE(decompresses(frames, ChunksApart(frames, *worker, engine->memory()).batch, Memory::host));
    if (name.starts_with("corrupt_")) {
      EXPECT_EQ(frames.faults.front(), ChunkFault::corrupt);
    }
    ++tried;
  }
  EXPECT_GT(tried, 0U);
}

}  // namespace
}  // namespace ringstream::testing
