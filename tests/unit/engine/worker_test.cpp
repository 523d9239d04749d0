#include <algorithm>
#include <cmath>
#include <thread>

#include "core/errors.hpp"
#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

/// Reduces randomly chosen frames, and compares each with its row in `whole`.
AssertionResult same_in_batch(Worker& worker, const std::shared_ptr<const Plan>& plan, const Frames& frames,
                              const BatchResult& whole, std::size_t size, Random& random) {
  Batch batch{.format = frames.format, .meaning = frames.meaning};
  std::vector<std::size_t> chosen;
  while (chosen.size() < size)
    batch.chunks.emplace_back(frames.chunks[chosen.emplace_back(random.below(frames.chunks.size()))]);
  const BatchResult result = worker.reduce(plan, batch, Memory::host);
  if (result.faults != std::vector(size, ChunkFault::none))
    return AssertionFailure() << "faults in a batch of " << size;
  for (std::size_t place = 0; place < size; ++place) {
    auto same = same_results(*plan, result, place, whole, chosen[place]);
    if (!same) return same << " at place " << place << " of " << size << place_of(frames, chosen[place]);
  }
  return AssertionSuccess();
}

TEST_P(EngineTest, DescribesItself) {
  EXPECT_EQ(engine->device(), GetParam() == "cuda" ? "cuda:0" : "cpu");
  EXPECT_EQ(engine->memory(), GetParam() == "cuda" ? Memory::device : Memory::host);
  EXPECT_GE(engine->useful_workers(), 1U);
  EXPECT_GE(engine->useful_batch(*linear_plan(brief_shape, random)), 1U);
  if (GetParam() == "scalar") {
    EXPECT_EQ(engine->description(), "1 thread, no vector instructions");
  }
}

TEST_P(EngineTest, TakesAnEmptyBatch) {
  const auto plan = mixed_plan(brief_shape, random);
  const Frames frames{{brief_shape}};
  EXPECT_TRUE(reduces(plan, frames));
  EXPECT_TRUE(decompresses(frames));
  EXPECT_TRUE(sparsifies(plan, frames, 0));
}

TEST_P(EngineTest, GivesTheSameBitsInAnyBatch) {
  for (const DataType type : {DataType::uint16, DataType::uint32, DataType::float32}) {
    const bool every_size = type == DataType::uint16;
    const auto plan = every_size ? linear_plan(odd_shape, random) : mixed_plan(brief_shape, random);
    Frames frames{{plan->shape, type}};
    const BatchResult whole = worker->reduce(plan, frames.add_mixed(14, random).batch(), Memory::host);
    for (std::size_t size = 0; size <= 40; size += every_size || size < 5 ? 1 : 12) {
      ASSERT_TRUE(same_in_batch(*worker, plan, frames, whole, size, random));
    }
    if (every_size) {
      EXPECT_TRUE(same_in_batch(*worker, plan, frames, whole, 300, random));
    }
  }
}

/// A card has room to put only 512 of these frames into the order of their bins.
TEST_P(EngineTest, GivesTheSameBitsWhereFiltersTakeABatchInParts) {
  const Shape shape{16, 16};
  constexpr std::size_t bins = 520;
  const auto matrix = make_matrix(shape, bins, [&](std::size_t /*pixel*/) {
    PixelWeights weights;
    for (std::size_t bin = 0; bin < bins; ++bin) weights.emplace_back(bin, random.between(0.1, 1));
    return weights;
  });
  const auto plan = std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape)});
  plan->integrations = {{.matrix = matrix, .statistic = SigmaClip{}}, {.matrix = matrix, .statistic = Quantiles{}}};
  Frames frames{{shape, DataType::float32}};
  const BatchResult whole = worker->reduce(plan, frames.add(Content::noise, random, 3).batch(), Memory::host);
  EXPECT_TRUE(same_in_batch(*worker, plan, frames, whole, engine->memory() == Memory::device ? 1101 : 2, random));
}

TEST_P(EngineTest, RunsWorkersAtOnce) {
  const std::array<std::shared_ptr<const Plan>, 2> plans{linear_plan(odd_shape, random), mixed_plan(odd_shape, random)};
  Frames frames{{odd_shape}};
  frames.add_mixed(7, random);
  const std::array whole{worker->reduce(plans[0], frames.batch(), Memory::host),
                         worker->reduce(plans[1], frames.batch(), Memory::host)};
  // Copies are new to the engine, so the threads also race to prepare them.
  const std::array copies{std::make_shared<const Plan>(*plans[0]), std::make_shared<const Plan>(*plans[1])};
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const auto own = engine->make_worker();
      Random choices;
      for (std::size_t round = 0; round < 6; ++round) {
        const std::size_t which = (thread + round) % 2;
        ASSERT_TRUE(
            same_in_batch(*own, copies[which], frames, whole[which], 1 + (5 * thread + 3 * round) % 11, choices));
      }
    });
  }
}

TEST_P(EngineTest, ReadsChunksAtEveryAlignmentAndInEveryMemoryBriefly) {
  const auto plan = linear_plan(brief_shape, random);
  for (const Codec codec : codecs) {
    Frames frames{{brief_shape, codec == Codec::raw ? DataType::uint32 : DataType::uint16, codec}};
    frames.add_mixed(codec == Codec::bitshuffle_lz4 ? 17 : 4, random);
    ByteVector packed;
    std::vector<std::size_t> starts;
    for (const ByteVector& chunk : frames.chunks) {
      while (packed.size() % 16 != starts.size() % 16) packed.push_back(std::byte{0xee});
      starts.push_back(packed.size());
      packed.insert(packed.end(), chunk.begin(), chunk.end());
    }
    const Buffer input = engine->allocate_input(packed.size());
    std::copy(packed.begin(), packed.end(), input.data());
    for (const Buffer& memory :
         {Buffer::copy_of(Bytes(packed)), input, worker->copy(packed, Memory::host, engine->memory())}) {
      Batch batch{.format = frames.format, .memory = memory.memory(), .meaning = frames.meaning};
      for (std::size_t frame = 0; frame < starts.size(); ++frame) {
        batch.chunks.emplace_back(memory.bytes().subspan(starts[frame], frames.chunks[frame].size()));
      }
      const Memory where = memory.data() == input.data() ? Memory::host : engine->memory();
      SCOPED_TRACE(memory.data() == input.data()     ? "input memory"
                   : memory.memory() == Memory::host ? "host"
                                                     : "device");
      EXPECT_TRUE(reduces(plan, frames, batch, where));
      EXPECT_TRUE(decompresses(frames, batch, where));
      EXPECT_TRUE(sparsifies(plan, frames, 3, batch, where));
    }
  }
}

TEST_P(EngineTest, ReadsChunksOfMixedMemoryInAnyOrder) {
  const auto plan = mixed_plan(brief_shape, random);
  Frames frames{{brief_shape}};
  Batch batch = frames.add_mixed(9, random).batch();
  const Buffer input = engine->allocate_input(9 * 20'000);
  for (const std::size_t frame : {0, 1, 3, 4, 7}) {
    const Buffer place = input.slice((8 - frame) * 20'000 + frame, frames.chunks[frame].size());
    std::copy(frames.chunks[frame].begin(), frames.chunks[frame].end(), place.data());
    batch.chunks[frame] = place.bytes();
  }
  EXPECT_TRUE(reduces(plan, frames, batch, engine->memory()));
}

TEST_P(EngineTest, GathersAnyStridesAndTypeBriefly) {
  constexpr std::ptrdiff_t count = 3;
  constexpr std::ptrdiff_t rows = 13;
  constexpr std::ptrdiff_t columns = 37;
  struct Layout {
    std::ptrdiff_t first;
    std::array<std::ptrdiff_t, 3> strides;
  };
  constexpr std::array<Layout, 5> layouts{{{0, {rows * columns, columns, 1}},
                                           {0, {1, count, count * rows}},
                                           {1, {1201, 83, 2}},
                                           {3999, {-1100, -41, -1}},
                                           {7, {0, 1, 0}}}};
  for (const DataType type :
       {DataType::uint8, DataType::uint16, DataType::uint32, DataType::uint64, DataType::int8, DataType::int16,
        DataType::int32, DataType::int64, DataType::float32, DataType::float64}) {
    const auto size = static_cast<std::ptrdiff_t>(size_of(type));
    Frames source{{{1, 4000}, type, Codec::raw}};
    ByteVector values = source.add(Content::noise, random).pixels.front();
    // Element 7 is -1, or an unsigned type's maximum.
    std::fill_n(values.begin() + 7 * size, size, std::byte{0xff});
    for (const Buffer& memory :
         {Buffer::copy_of(Bytes(values)), worker->copy(values, Memory::host, engine->memory())}) {
      for (const auto& [first, strides] : layouts) {
        const StridedFrames frames{memory.data() + first * size,
                                   memory.memory(),
                                   type,
                                   count,
                                   {rows, columns},
                                   {strides[0] * size, strides[1] * size, strides[2] * size}};
        const Buffer packed = on_host(worker->gather(frames), engine->memory());
        ASSERT_EQ(packed.size(), count * rows * columns * size_of(gathered_type(type)));
        for (std::ptrdiff_t index = 0; index < count * rows * columns; ++index) {
          const auto from = first + index / (rows * columns) * strides[0] + index / columns % rows * strides[1] +
                            index % columns * strides[2];
          double expected = element_at(values, type, static_cast<std::size_t>(from));
          if (expected == -0x1p63 || expected == 0x1p64) expected = NAN;
          if (gathered_type(type) == DataType::int32 && expected == -std::ldexp(1, 8 * static_cast<int>(size) - 1))
            expected = INT32_MIN;
          if (gathered_type(type) == DataType::float32) expected = static_cast<float>(expected);
          const double actual = element_at(packed.bytes(), gathered_type(type), static_cast<std::size_t>(index));
          ASSERT_TRUE(actual == expected || (std::isnan(actual) && std::isnan(expected)))
              << name_of(type) << " element " << index << " is " << actual << ", expected " << expected
              << ", frame stride " << strides[0];
        }
      }
    }
  }
}

TEST_P(EngineTest, KeepsResultsWhileOthersAreMadeAndAfterItsEnd) {
  auto plan = linear_plan(odd_shape, random);
  Frames frames{{odd_shape}};
  Frames others{{odd_shape}};
  const Buffer first = worker->decompress(frames.add(Content::noise, random, 2).batch(), engine->memory()).pixels;
  const Buffer second = worker->decompress(frames.batch(), Memory::host).pixels;
  engine->prepare(plan, DataType::uint16);
  const Memory memory = engine->memory();
  engine.reset();
  others.add(Content::periodic, random, 2);
  EXPECT_TRUE(decompresses(others, others.batch(), memory));
  EXPECT_TRUE(reduces(plan, others));
  const Buffer copied = on_host(first, memory);
  worker.reset();
  EXPECT_TRUE(std::equal(frames.pixels[0].begin(), frames.pixels[0].end(), copied.data()));
  EXPECT_TRUE(std::equal(frames.pixels[0].begin(), frames.pixels[0].end(), second.data()));
}

TEST_P(EngineTest, NeverMistakesOnePlanForAnother) {
  Frames frames{{brief_shape}};
  frames.add(Content::noise, random);
  const auto original = linear_plan(brief_shape, random);
  EXPECT_TRUE(reduces(original, frames));
  for (int change = 0; change < 4; ++change) {
    // Each is likely to get the address of the one before.
    const auto plan = std::shared_ptr<Plan>(std::make_unique<Plan>(*original));
    if (change == 0) plan->mask = masked_plan(brief_shape, random)->mask;
    if (change == 1) plan->integrations[0].normalization = random_image(brief_shape, 1, 2, random);
    if (change == 2) plan->integrations[0].dark = random_image(brief_shape, 1, 2, random);
    if (change == 3) plan->integrations[0].errors = ErrorModel::counting;
    EXPECT_TRUE(reduces(plan, frames)) << "change " << change;
  }
  EXPECT_EQ(original.use_count(), 1);
}

TEST_P(EngineTest, RefusesFramesAndPlansThatDoNotFit) {
  const auto plan = linear_plan(brief_shape, random);
  const Batch transposed = {{{brief_shape.columns, brief_shape.rows}}};
  EXPECT_THROW(worker->reduce(plan, transposed, Memory::host), InputError);
  EXPECT_THROW(worker->sparsify(plan, transposed, 0, Memory::host), InputError);
  EXPECT_THROW(worker->reduce(plan, {{brief_shape, DataType::float64}}, Memory::host), InputError);
  EXPECT_THROW(worker->decompress({{{1U << 20U, 1U << 20U}}}, Memory::host), InputError);

  const auto refused = [&](const Integration& integration) {
    const auto wrong = masked_plan(brief_shape, random);
    wrong->integrations = {integration};
    EXPECT_THROW(engine->prepare(wrong, DataType::uint16), InputError);
  };
  refused({.matrix = ring_matrix({5, 5}, 4)});
  refused({.matrix = make_matrix(brief_shape, 2, [](std::size_t /*pixel*/) { return PixelWeights{{2, 1}}; })});
  refused({.matrix = plan->integrations[0].matrix, .dark = random_image({5, 5}, 0, 1, random)});
  refused({.matrix = plan->integrations[0].matrix, .statistic = Quantiles{}, .extrema = true});
  EXPECT_TRUE(reduces(plan, Frames{{brief_shape}}.add(Content::noise, random)));
}

}  // namespace
}  // namespace ringstream::testing
