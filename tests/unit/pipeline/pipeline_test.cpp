#include <latch>
#include <random>

#include "pipeline/engine_group.hpp"
#include "server/live/live_store.hpp"
#include "tests/unit/pipeline/pipeline_fixture.hpp"

namespace ringstream {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// As `numbered_frame` has put it; 0 if the chunk is cut short.
std::uint32_t first_number(const Batch& batch) {
  std::uint32_t number = 0;
  const Bytes chunk = batch.chunks.front();
  if (chunk.size() == batch.format.frame_bytes()) std::memcpy(&number, chunk.last(sizeof number).data(), sizeof number);
  return number;
}

/// Finishes batches out of order, and fails some.
void erratic_batch(const Batch& batch) {
  const std::uint64_t first = first_number(batch);
  std::this_thread::sleep_for(std::chrono::microseconds(first * 7919 % 300));
  if (first % 5 == 0) throw DeviceError("no luck");
}

TEST_F(PipelineTest, EveryFrameMeetsItsFateInOrder) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    sink = std::make_shared<RecordingSink>();
    sinks.clear();
    EchoingOperators echo;
    echo.add({.name = "extra", .input = "statistics"});
    request = statistics_request({.operators = echo.queues});
    Pipeline pipeline =
        make({.buffer_bytes = 1 + 8000 * seed, .overload = Overload::hold, .engine_retry = {}}, erratic_batch);
    std::vector<std::string> fates{"0"};
    FrameCounts counts{.received = 1, .reduced = 1};
    pipeline.begin({});
    pipeline.submit(numbered_frame(0));
    for (std::uint32_t number = 1; number < 500; ++number, ++counts.received) {
      const auto event = random() % 20;
      Frame frame = numbered_frame(number, event == 0 ? Shape{.rows = 8, .columns = 4} : test_frame_shape);
      if (event == 1) frame.channels.front().chunk = frame.channels.front().chunk.first(9);
      if (event == 2) {
        pipeline.lose({.number = number, .reason = "unwritten"});
      } else if (event == 3) {
        pipeline.reject_unplaced("duplicate");
      } else {
        pipeline.submit(std::move(frame));
      }
      constexpr std::array reasons{":wrong_shape", ":truncated", ":unwritten"};
      if (event != 3) fates.push_back(std::to_string(number) + (event < 3 ? reasons.at(event) : ""));
      ++(event <= 3 ? counts.rejected : counts.reduced);
    }
    const SeriesEnd& end = finish(pipeline);
    EXPECT_EQ(sink->fates, fates);
    EXPECT_EQ(end.error, std::nullopt);
    EXPECT_EQ(std::tuple(end.counts.received, end.counts.reduced, end.counts.rejected),
              std::tuple(counts.received, counts.reduced, counts.rejected));
    EXPECT_EQ(sink->later["extra"].size(), counts.reduced);
    EXPECT_TRUE(std::ranges::is_sorted(sink->later["extra"]));
    EXPECT_EQ(pipeline.state().buffered_bytes, 0U);
  }
}

TEST_F(PipelineTest, ShedsExactlyWhatDoesNotFitWithoutWaitingForTheEngine) {
  std::latch gate(1);
  Pipeline pipeline =
      make({.buffer_bytes = 3 * numbered_frame(0).held_bytes()}, [&](const Batch& /*batch*/) { gate.wait(); });
  pipeline.begin({.expected = 6});
  for (std::uint32_t number = 0; number < 5; ++number) pipeline.submit(numbered_frame(number));
  EXPECT_EQ(pipeline.state().buffered_frames, 3U);
  gate.count_down();
  pipeline.drain();
  pipeline.submit(numbered_frame(5));
  const SeriesEnd& end = finish(pipeline);
  EXPECT_THAT(sink->fates, ElementsAre("0", "1", "2", "3:overload", "4:overload", "5"));
  EXPECT_EQ(end.counts.dropped, 2U);
  EXPECT_FALSE(end.complete);
}

TEST_F(PipelineTest, ASinkThatDefersHoldsUpNoOther) {
  struct Deferring : Sink {
    explicit Deferring(const RecordingSink& other) : later_in_the_list(other) {}
    bool defers(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override {
      seen.push_back(later_in_the_list.fates.size());
      return true;
    }
    void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override {
      seen.push_back(later_in_the_list.fates.size());
    }
    const RecordingSink& later_in_the_list;
    std::vector<std::size_t> seen;
  };
  const auto deferring = std::make_shared<Deferring>(*sink);
  sinks.push_back(deferring);
  Pipeline pipeline = make();
  pipeline.begin({});
  pipeline.submit(numbered_frame(0));
  finish(pipeline);
  EXPECT_THAT(deferring->seen, ElementsAre(0, 1));
}

TEST_F(PipelineTest, WhoeverHearsOfAResultFindsItInTheLiveStoreOnce) {
  struct Asking : Sink {
    void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override {
      std::uint64_t version = 0;
      found.push_back(array_named(store->newest("statistics", version).value().patterns, "total").data.as<double>()[0]);
    }
    std::shared_ptr<live::LiveStore> store = std::make_shared<live::LiveStore>(1U << 20U);
    std::vector<double> found;
  };
  const auto asking = std::make_shared<Asking>();
  sinks = {asking->store, asking};
  Pipeline pipeline = make();
  pipeline.begin({});
  for (std::uint32_t number = 0; number < 3; ++number) {
    pipeline.submit(numbered_frame(number));
    pipeline.drain();
  }
  finish(pipeline);
  EXPECT_THAT(asking->found, ElementsAre(0, 1, 2));
  EXPECT_EQ(asking->store->progress().reduced, 3U);
}

TEST_F(PipelineTest, BatchesOverlapOnceFramesPileUp) {
  std::latch all_workers(3);
  std::atomic<int> batches = 0;
  Pipeline pipeline = make({}, [&](const Batch& /*batch*/) {
    if (batches++ < 3) all_workers.arrive_and_wait();
  });
  pipeline.begin({.expected = 100});
  for (std::uint32_t number = 0; number < 100; ++number) pipeline.submit(numbered_frame(number));
  all_workers.wait();
  EXPECT_TRUE(finish(pipeline).complete);
}

TEST_F(PipelineTest, FewFramesJoinTheBusyWorkersNextBatch) {
  std::latch busy(1);
  std::latch gate(1);
  std::vector<std::size_t> sizes;
  Pipeline pipeline = make({}, [&](const Batch& batch) {
    sizes.push_back(batch.chunks.size());
    if (sizes.size() == 1) busy.count_down();
    gate.wait();
  });
  pipeline.begin({});
  pipeline.submit(numbered_frame(0));
  busy.wait();
  for (std::uint32_t number = 1; number < 6; ++number) pipeline.submit(numbered_frame(number));
  gate.count_down();
  pipeline.drain();
  EXPECT_THAT(sizes, ElementsAre(1, 5));
}

TEST_F(PipelineTest, GroupDealsBatchesToAllItsEnginesAndKeepsTheOrder) {
  std::latch all_workers(6);
  std::atomic<int> batches = 0;
  const auto first_six_together = [&](const Batch& /*batch*/) {
    if (batches++ < 6) all_workers.arrive_and_wait();
  };
  const auto one = std::make_shared<ManyWorkerEngine>(first_six_together);
  const auto other = std::make_shared<ManyWorkerEngine>(first_six_together);
  Pipeline pipeline(group_engines({one, other}), statistics_request(), {.threads = 1}, {sink});
  std::vector<std::string> in_order;
  pipeline.begin({.expected = 200});
  for (std::uint32_t number = 0; number < 200; ++number) {
    pipeline.submit(numbered_frame(number));
    in_order.push_back(std::to_string(number));
  }
  EXPECT_TRUE(finish(pipeline).complete);
  EXPECT_EQ(sink->fates, in_order);
  EXPECT_EQ(one->workers_made(), 3);
  EXPECT_EQ(other->workers_made(), 3);
}

TEST_F(PipelineTest, FailedEngineIsReplacedUntilItWorksAgain) {
  std::atomic<int> broken_engines = 1;
  const auto broken_from = [&](int count) {
    return [&broken_engines, count](const Batch& /*batch*/) {
      if (broken_engines >= count) throw DeviceError("ouch");
    };
  };
  Pipeline pipeline =
      make({.engine_retry = {}, .spare_engine = std::make_shared<WatchedEngine>(broken_from(2))}, broken_from(1));
  pipeline.begin({});
  for (const int broken : {1, 2, 0}) {
    broken_engines = broken;
    pipeline.submit(numbered_frame(static_cast<std::uint32_t>(sink->fates.size())));
    pipeline.drain();
    EXPECT_EQ(pipeline.state().engine_error.value_or(""), broken > 0 ? "test failed: ouch" : "");
  }
  EXPECT_THAT(sink->fates, ElementsAre("0", "1:engine_error", "2"));
}

TEST_F(PipelineTest, HungBatchIsRedoneWhileItsWorkerStillHasIt) {
  std::latch gate(1);
  const auto hanging = [&gate](const Batch& batch) {
    if (first_number(batch) == 0) gate.wait();
  };
  Pipeline pipeline = make({.engine_retry = {}, .hang_timeout = std::chrono::milliseconds(200)}, hanging);
  pipeline.begin({.expected = 50});
  for (std::uint32_t number = 0; number < 50; ++number) pipeline.submit(numbered_frame(number));
  EXPECT_TRUE(finish(pipeline).complete);
  EXPECT_GE(pipeline.state().hung_workers, 1U);
  EXPECT_THAT(pipeline.state().engine_error.value_or(""), HasSubstr("hangs"));

  gate.count_down();
  while (pipeline.state().hung_workers > 0) std::this_thread::yield();
  pipeline.drain();
  EXPECT_EQ(sink->fates.size(), 50U);
  EXPECT_EQ(pipeline.state().buffered_bytes, 0U);
}

TEST_F(PipelineTest, NewSettingsTakeOverBetweenTwoFrames) {
  Pipeline pipeline = make();
  pipeline.begin({.expected = 40});
  for (std::uint32_t number = 0; number < 40; ++number) {
    if (number == 17) pipeline.reconfigure({.request = statistics_request()});
    pipeline.submit(numbered_frame(number));
  }
  EXPECT_TRUE(finish(pipeline).complete);
  EXPECT_THAT(sink->configs, ElementsAre(1, 2));
}

TEST_F(PipelineTest, OddFirstFrameDoesNotCostTheSeries) {
  Pipeline pipeline = make();
  pipeline.begin({.header = std::make_shared<SeriesHeader>(SeriesHeader{.shape = test_frame_shape})});
  for (std::uint32_t number = 0; number < 4; ++number) {
    pipeline.submit(numbered_frame(number, number % 2 == 0 ? Shape{.rows = 2, .columns = 2} : test_frame_shape));
  }
  finish(pipeline);
  EXPECT_THAT(sink->fates, ElementsAre("0", "1", "2:wrong_shape", "3"));
}

TEST_F(PipelineTest, FramesPastTheDeadlineAreDroppedAndCounted) {
  {
    Pipeline pipeline = make();
    pipeline.begin({});
    pipeline.drop_from(std::chrono::steady_clock::now());
    pipeline.submit(numbered_frame(0));
  }
  EXPECT_THAT(sink->fates, ElementsAre("0:shutdown"));
  EXPECT_EQ(sink->ends.at(0).reason, "shutdown");
  EXPECT_EQ(sink->ends.at(0).counts.dropped, 1U);
}

TEST_F(PipelineTest, FailingSinkIsReportedAndTheOthersGoOn) {
  struct FailingSink : RecordingSink {
    void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override {
      throw IoError("the disk is full");
    }
  };
  sinks = {std::make_shared<FailingSink>()};
  Pipeline pipeline = make();
  pipeline.begin({.expected = 1});
  pipeline.submit(numbered_frame(0));
  const SeriesEnd& end = finish(pipeline);
  EXPECT_THAT(sink->fates, ElementsAre("0"));
  EXPECT_THAT(end.error.value_or(""), HasSubstr("the disk is full"));
  EXPECT_FALSE(end.complete);
}

TEST_F(PipelineTest, ValueStageSeesUserDataAndFillsInValues) {
  struct Thermometer : BeamlineValues {
    void annotate(const RunId& /*id*/, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) override {
      frames.back().values["kelvin"] = std::stod(arrivals.back().user_data_json);
    }
  };
  values = std::make_shared<Thermometer>();
  Pipeline pipeline = make();
  pipeline.begin({});
  Frame frame = numbered_frame(0);
  frame.arrival.user_data_json = "293.5";
  pipeline.submit(std::move(frame));
  finish(pipeline);
  EXPECT_EQ(sink->last_values.at("kelvin"), 293.5);
}

}  // namespace
}  // namespace ringstream
