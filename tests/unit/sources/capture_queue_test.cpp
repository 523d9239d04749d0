#include "sources/values/capture_queue.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace ringstream {
namespace {

/// Times are in seconds, and each capture is one number.
class CaptureRig {
 public:
  using Numbers = std::vector<double>;

  explicit CaptureRig(bool runs_on) : queue({.runs_on = runs_on, .lead = span(2), .wait = span(0.5)}) {
    add(panda::Ready{}, 0);
  }

  void add(const panda::Event& event, double time) { queue.add(event, CaptureQueue::Time(span(time))); }
  void arm(double time, std::uint64_t missed = 0, const char* arm_time = "noon") {
    add(panda::Header{.names = {"x"}, .missed = missed, .arm_time = arm_time}, time);
  }
  void whole_arming(double time, Numbers numbers) {
    arm(time);
    add(panda::Captures{std::move(numbers)}, time);
    add(panda::End{"Ok"}, time);
  }

  /// What its frames get, which all come at that time.
  Numbers series(double time, std::uint64_t count, std::uint64_t first = 0, double exposure = 0) {
    Numbers numbers;
    queue.begin(first == 0 ? std::optional(count) : std::nullopt, first > 0);
    for (std::uint64_t frame = first; frame < count; ++frame) {
      queue.note_frame({.number = frame, .exposure = exposure}, CaptureQueue::Time(span(time)));
      for (const ValueMessage& message : queue.take(frame + 1, CaptureQueue::Time(span(time + 0.5))))
        numbers.insert(numbers.end(), message.values.at("x").begin(), message.values.at("x").end());
    }
    const CaptureQueue::Verdict verdict = queue.end(is_followed, CaptureQueue::Time(span(time + 2)));
    EXPECT_NE(verdict.lack.empty(), numbers.empty());
    mismatch = verdict.mismatch;
    return numbers;
  }

  CaptureQueue queue;
  bool is_followed = true;
  std::string mismatch;

 private:
  static CaptureQueue::Duration span(double seconds) {
    return std::chrono::duration_cast<CaptureQueue::Duration>(std::chrono::duration<double>(seconds));
  }
};

using CapturedNumbers = CaptureRig::Numbers;

TEST(CaptureQueue, PassesOverAnArmingWithoutTheDetector) {
  for (const bool runs_on : {false, true}) {
    CaptureRig rig(runs_on);
    rig.whole_arming(10, {1, 2});
    rig.whole_arming(13, {3, 4});
    EXPECT_EQ(rig.series(13, 2), (CapturedNumbers{3, 4}));
    EXPECT_EQ(rig.queue.take_losses().unused, 2U);
  }
}

TEST(CaptureQueue, TellsARecentArmingWithoutTheDetectorByItsLengthOrTakesNeither) {
  CaptureRig rig(false);
  rig.whole_arming(10, {1});
  rig.whole_arming(11.1, {2, 3});
  EXPECT_EQ(rig.series(11, 2), (CapturedNumbers{2, 3}));

  rig.whole_arming(20, {4});
  rig.whole_arming(21.1, {5});
  EXPECT_TRUE(rig.series(21, 1).empty());

  // Frames that are merely slow have no rival.
  rig.whole_arming(30, {6});
  rig.queue.begin(1, false);
  const CaptureQueue::Time arrival(std::chrono::seconds(31));
  rig.queue.note_frame({}, arrival);
  EXPECT_TRUE(rig.queue.take(1, arrival).empty());
  EXPECT_EQ(rig.queue.awaited_until(), arrival + CaptureQueue::nearness);
  EXPECT_EQ(rig.queue.take(1, arrival + CaptureQueue::nearness).at(0).values.at("x"), CapturedNumbers{6});
}

TEST(CaptureQueue, AllowsForTheExposure) {
  for (const bool runs_on : {false, true}) {
    CaptureRig rig(runs_on);
    rig.whole_arming(10, {1});
    EXPECT_EQ(rig.series(70, 1, 0, 60), CapturedNumbers{1});
  }
}

TEST(CaptureQueue, KeepsTheOrderWhileTheFramesFallBehind) {
  for (const bool runs_on : {false, true}) {
    CaptureRig rig(runs_on);
    for (int step = 0; step < 10; ++step) rig.whole_arming(10 + step, {1.0 * step});
    for (int step = 0; step < 10; ++step) EXPECT_EQ(rig.series(10 + 1.9 * step, 1), CapturedNumbers{1.0 * step});
  }
}

TEST(CaptureQueue, LeavesALaterArmingToItsSeries) {
  CaptureRig rig(false);
  rig.whole_arming(11.5, {1, 2});
  EXPECT_TRUE(rig.series(10, 1).empty());
  EXPECT_EQ(rig.series(11.5, 2), (CapturedNumbers{1, 2}));
}

TEST(CaptureQueue, ShiftsNothingWhenTheBoxIsTooSlow) {
  for (const bool runs_on : {false, true}) {
    CaptureRig rig(runs_on);
    for (int step = 0; step < 5; ++step) {
      EXPECT_TRUE(rig.series(10 + step, 1).empty());
      rig.whole_arming(10.8 + step, {1.0 * step});
    }
    rig.whole_arming(20, {7});
    EXPECT_EQ(rig.series(20, 1), CapturedNumbers{7});
  }
}

TEST(CaptureQueue, GivesWhatIsReplayedOnlyToASeriesThatWasRunning) {
  for (const bool runs_on : {false, true}) {
    CaptureRig rig(runs_on);
    rig.whole_arming(0.05, {1, 2, 3});
    EXPECT_TRUE(rig.series(1, 3).empty());
  }
  CaptureRig rig(false);
  rig.whole_arming(0.05, {1, 2, 3});
  EXPECT_EQ(rig.series(0.1, 3, 2), (CapturedNumbers{1, 2, 3}));
}

TEST(CaptureQueue, DoesNotTakeTheRestOfAnArmingForANewOne) {
  CaptureRig rig(false);
  rig.arm(10);
  rig.add(panda::Captures{{1}}, 10);
  EXPECT_EQ(rig.series(10, 1), CapturedNumbers{1});
  rig.add(panda::Disconnected{}, 11);
  rig.add(panda::Ready{}, 12);
  rig.arm(13);
  rig.add(panda::Captures{{1, 2}}, 13);
  rig.add(panda::End{"Disarmed"}, 13);
  rig.whole_arming(13.5, {5});
  EXPECT_EQ(rig.series(13.5, 1), CapturedNumbers{5});
}

TEST(CaptureQueue, LosesTheCountWhereAnArmingMayHavePassedUnseen) {
  CaptureRig rig(true);
  rig.whole_arming(10, {1});
  rig.add(panda::Disconnected{}, 10.1);
  rig.add(panda::Ready{}, 10.5);
  rig.whole_arming(11, {3});
  EXPECT_EQ(rig.series(11, 3), CapturedNumbers{1});
}

TEST(CaptureQueue, TellsOfACaptureTooManyOrTooFew) {
  for (const bool runs_on : {false, true}) {
    for (const std::uint64_t frames : {2U, 3U, 4U}) {
      CaptureRig rig(runs_on);
      rig.is_followed = false;
      rig.whole_arming(10, {1, 2, 3});
      rig.series(10, frames);
      EXPECT_EQ(rig.mismatch.empty(), frames == 3) << rig.mismatch;

      // The next scan is not harmed.
      rig.whole_arming(20, {4});
      EXPECT_EQ(rig.series(20, 1), CapturedNumbers{4});
      EXPECT_EQ(rig.mismatch, "");
      EXPECT_FALSE(rig.queue.take_late_mismatch());
    }
  }
}

TEST(CaptureQueue, TellsAfterAPauseOfCapturesThatNoFurtherSeriesHasTaken) {
  CaptureRig rig(true);
  rig.whole_arming(10, {1, 2});
  rig.series(10, 1);
  EXPECT_EQ(rig.mismatch, "");
  rig.whole_arming(20, {3});
  EXPECT_EQ(rig.series(20, 1), CapturedNumbers{3});
  EXPECT_TRUE(rig.queue.take_late_mismatch());
}

TEST(CaptureQueue, FindsItsPlaceByTheTimesInEachLineOfAScan) {
  const auto time_of = [](int trigger) { return 0.01 * trigger + 2e-8 * (trigger % 3) + (trigger < 10 ? 0 : 0.333); };
  const CaptureQueue::Time now(std::chrono::seconds(10));
  CaptureRig rig(true);
  for (int trigger = 0; trigger < 20; ++trigger) {
    if (trigger % 10 == 0) rig.add(panda::Header{.names = {"x", "PCAP.TS_TRIG.Value"}}, 10);
    if (trigger != 14) rig.add(panda::Captures{{1.0 * trigger, time_of(trigger) - time_of(trigger / 10 * 10)}}, 10);
    if (trigger % 10 == 9) rig.add(panda::End{"Ok"}, 10);
  }
  rig.queue.begin(std::nullopt, false);
  std::uint64_t frame = 0;
  for (int trigger = 0; trigger < 20; ++trigger) {
    if (trigger == 6) continue;
    rig.queue.note_frame({frame++, time_of(trigger), 0.005}, now);
    const double given = rig.queue.take(frame, now).at(0).values.at("x").at(0);
    EXPECT_TRUE(trigger == 14 ? std::isnan(given) : given == trigger) << trigger;
  }
  EXPECT_TRUE(rig.queue.end(true, now).mismatch.starts_with("from frame 6 on"));
}

TEST(CaptureQueue, BoundsWhatWaitsForNoSeries) {
  CaptureRig rig(false);
  rig.arm(10);
  const panda::Event block = panda::Captures{CapturedNumbers(CaptureQueue::most_numbers / 4)};
  for (int count = 0; count < 5; ++count) rig.add(block, 10);
  EXPECT_EQ(rig.queue.take_losses().full, CaptureQueue::most_numbers / 2);
}

}  // namespace
}  // namespace ringstream
