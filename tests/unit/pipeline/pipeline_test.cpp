#include "pipeline/pipeline.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/engine_group.hpp"
#include "pipeline/settings/reduction_settings.hpp"

namespace ringstream {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Shape test_frame_shape{.rows = 4, .columns = 8};

std::shared_ptr<const ReductionRequest> statistics_request() {
  return read_reduction_request(
      SettingsTable::load({}, {{"radial", {"false"}}, {"statistics", {"true"}}}, reduction_keys()));
}

/// Its total count is its number, so a result tells which frame it came from.
Frame numbered_frame(std::uint32_t number, Shape shape = test_frame_shape) {
  std::vector<std::uint32_t> pixels(shape.pixels());
  pixels.back() = number;
  Buffer storage = Buffer::copy_of<std::uint32_t>(pixels);
  return {.info = {.number = number},
          .channels = {{.format = {shape, DataType::uint32, Codec::raw}, .chunk = storage.bytes()}},
          .storage = storage};
}

const Array& array_named(const Patterns& patterns, std::string_view name) {
  const auto found = std::ranges::find(patterns.arrays, name, &Array::name);
  if (found == patterns.arrays.end()) throw Error("{} has no array {}", patterns.name, name);
  return *found;
}

/// Notes each frame's fate, and checks that each row belongs to its frame.
struct RecordingSink : Sink {
  void begin(const SeriesStart& /*start*/) override {}
  void use_recipe(const std::shared_ptr<const Recipe>& /*recipe*/, std::uint64_t config) override {
    configs.push_back(config);
  }
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override {
    if (frames.empty()) return;
    for (const FrameInfo& frame : frames) fates.push_back(std::to_string(frame.number));
    std::vector<std::uint64_t> numbers(frames.size());
    std::ranges::transform(frames, numbers.begin(), &FrameInfo::number);
    for (const Patterns& output : patterns) {
      rows[output.name] += frames.size();
      EXPECT_TRUE(std::ranges::equal(array_named(output, "frame").data.as<std::uint64_t>(), numbers));
      EXPECT_TRUE(std::ranges::equal(array_named(output, "total").data.as<double>(), numbers));
      EXPECT_EQ(output.config, configs.back());
    }
    last_values = frames.back().values;
  }
  void lose(const LostFrame& frame) override { fates.push_back(fmt::format("{}:{}", frame.number, frame.reason)); }
  void end(SeriesEnd& end) override { ends.push_back(end); }

  std::vector<std::string> fates;
  std::vector<std::uint64_t> configs;
  std::map<std::string, std::size_t> rows;
  std::map<std::string, double> last_values;
  std::vector<SeriesEnd> ends;
};

/// The CPU engine, asking for several workers and small batches.
class ManyWorkerEngine : public Engine {
 public:
  [[nodiscard]] std::string device() const override { return "test"; }
  [[nodiscard]] std::string description() const override { return {}; }
  [[nodiscard]] Memory memory() const override { return Memory::host; }
  [[nodiscard]] std::size_t useful_workers() const override { return 3; }
  [[nodiscard]] std::size_t useful_batch(const Plan& /*plan*/) const override { return 7; }
  void prepare(const std::shared_ptr<const Plan>& plan, DataType type) override { cpu_->prepare(plan, type); }
  std::unique_ptr<Worker> make_worker() override {
    ++workers_made_;
    return cpu_->make_worker();
  }
  [[nodiscard]] int workers_made() const { return workers_made_; }
  Buffer allocate_input(std::size_t bytes) override { return cpu_->allocate_input(bytes); }

 private:
  std::shared_ptr<Engine> cpu_ = make_cpu_engine(1);
  std::atomic<int> workers_made_ = 0;
};

class PipelineTest : public testing::Test {
 protected:
  Pipeline make(PipelineOptions options = {}, PipelineHooks hooks = {}) {
    log::set_level(log::Level::error);
    options.threads = 1;
    hooks.sinks.push_back(sink);
    return {std::make_shared<ManyWorkerEngine>(), statistics_request(), options, std::move(hooks)};
  }

  const SeriesEnd& finish(Pipeline& pipeline) {
    pipeline.end();
    pipeline.drain();
    return sink->ends.back();
  }

  std::shared_ptr<RecordingSink> sink = std::make_shared<RecordingSink>();
};

/// Finishes batches out of order, fails some, and adds an output of its own.
BatchOutcome erratic_batch(const BatchWork& work) {
  const std::uint64_t first = work.frames.front().number;
  std::this_thread::sleep_for(std::chrono::microseconds(first * 7919 % 300));
  if (work.engine.device() == "test" && first % 5 == 0) throw DeviceError("no luck");
  BatchOutcome outcome = reduce_batch(work);
  Buffer totals = Buffer::allocate(work.frames.size() * sizeof(double));
  std::ranges::transform(outcome.results.front().statistics, totals.as<double>().begin(), &FrameStatistics::total);
  outcome.extra.push_back(
      {.name = "extra",
       .arrays = {{.name = "total", .shape = {work.frames.size()}, .dims = {"frame"}, .data = totals}}});
  return outcome;
}

TEST_F(PipelineTest, EveryFrameMeetsItsFateInOrder) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    sink = std::make_shared<RecordingSink>();
    Pipeline pipeline = make({.buffer_bytes = 1 + 8000 * seed, .overload = Overload::hold, .engine_retry = {}},
                             {.batch = erratic_batch});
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
    EXPECT_EQ(sink->rows["extra"], counts.reduced);
    EXPECT_EQ(pipeline.state().buffered_bytes, 0U);
  }
}

TEST_F(PipelineTest, ShedsExactlyWhatDoesNotFitWithoutWaitingForTheEngine) {
  std::latch gate(1);
  Pipeline pipeline = make({.buffer_bytes = 3 * numbered_frame(0).held_bytes()}, {.batch = [&](const BatchWork& work) {
                             gate.wait();
                             return reduce_batch(work);
                           }});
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

TEST_F(PipelineTest, BatchesOverlapOnceFramesPileUp) {
  std::latch all_workers(3);
  std::atomic<int> batches = 0;
  Pipeline pipeline = make({}, {.batch = [&](const BatchWork& work) {
                             if (batches++ < 3) all_workers.arrive_and_wait();
                             return reduce_batch(work);
                           }});
  pipeline.begin({.expected = 100});
  for (std::uint32_t number = 0; number < 100; ++number) pipeline.submit(numbered_frame(number));
  all_workers.wait();
  EXPECT_TRUE(finish(pipeline).complete);
}

TEST_F(PipelineTest, FewFramesJoinTheBusyWorkersNextBatch) {
  std::latch busy(1);
  std::latch gate(1);
  std::vector<std::size_t> sizes;
  Pipeline pipeline = make({}, {.batch = [&](const BatchWork& work) {
                             sizes.push_back(work.frames.size());
                             if (sizes.size() == 1) busy.count_down();
                             gate.wait();
                             return reduce_batch(work);
                           }});
  pipeline.begin({});
  pipeline.submit(numbered_frame(0));
  busy.wait();
  for (std::uint32_t number = 1; number < 6; ++number) pipeline.submit(numbered_frame(number));
  gate.count_down();
  pipeline.drain();
  EXPECT_THAT(sizes, ElementsAre(1, 5));
}

TEST_F(PipelineTest, GroupDealsBatchesToAllItsEnginesAndKeepsTheOrder) {
  const auto one = std::make_shared<ManyWorkerEngine>();
  const auto other = std::make_shared<ManyWorkerEngine>();
  std::latch all_workers(6);
  std::atomic<int> batches = 0;
  const BatchHook first_six_together = [&](const BatchWork& work) {
    if (batches++ < 6) all_workers.arrive_and_wait();
    return reduce_batch(work);
  };
  Pipeline pipeline(group_engines({one, other}), statistics_request(), {.threads = 1},
                    {.sinks = {sink}, .batch = first_six_together});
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
  Pipeline pipeline = make({.engine_retry = {}}, {.batch = [&](const BatchWork& work) {
                             if (broken_engines > (work.engine.device() == "test" ? 0 : 1)) throw DeviceError("ouch");
                             return reduce_batch(work);
                           }});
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
  const auto hanging = [&gate](const BatchWork& work) {
    if (work.engine.device() == "test" && work.frames.front().number == 0) gate.wait();
    return reduce_batch(work);
  };
  Pipeline pipeline = make({.engine_retry = {}, .hang_timeout = std::chrono::milliseconds(200)}, {.batch = hanging});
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

TEST_F(PipelineTest, HookMayTakeItsAllowance) {
  const auto slow = [](const BatchWork& work) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return reduce_batch(work);
  };
  Pipeline pipeline =
      make({.hang_timeout = std::chrono::milliseconds(1)}, {.batch = slow, .batch_allowance = std::chrono::minutes(1)});
  pipeline.begin({.expected = 1});
  pipeline.submit(numbered_frame(0));
  EXPECT_TRUE(finish(pipeline).complete);
  EXPECT_EQ(pipeline.state().engine_error, std::nullopt);
}

TEST_F(PipelineTest, NewSettingsTakeOverBetweenTwoFrames) {
  Pipeline pipeline = make();
  pipeline.begin({.expected = 40});
  for (std::uint32_t number = 0; number < 40; ++number) {
    if (number == 17) pipeline.reconfigure(statistics_request());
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
  Pipeline pipeline = make({}, {.sinks = {std::make_shared<FailingSink>()}});
  pipeline.begin({.expected = 1});
  pipeline.submit(numbered_frame(0));
  const SeriesEnd& end = finish(pipeline);
  EXPECT_THAT(sink->fates, ElementsAre("0"));
  EXPECT_THAT(end.error.value_or(""), HasSubstr("the disk is full"));
  EXPECT_FALSE(end.complete);
}

TEST_F(PipelineTest, AnnotatorSeesUserDataAndFillsInValues) {
  struct Thermometer : FrameAnnotator {
    void annotate(const RunId& /*id*/, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) override {
      frames.back().values["kelvin"] = std::stod(arrivals.back().user_data_json);
    }
  };
  Pipeline pipeline = make({}, {.annotators = {std::make_shared<Thermometer>()}});
  pipeline.begin({});
  Frame frame = numbered_frame(0);
  frame.arrival.user_data_json = "293.5";
  pipeline.submit(std::move(frame));
  finish(pipeline);
  EXPECT_EQ(sink->last_values.at("kelvin"), 293.5);
}

}  // namespace
}  // namespace ringstream
