// A detector that restarts or reuses a series number, with or without a header.

#include <functional>

#include "tests/unit/sources/tracker_rig.hpp"

namespace ringstream {
namespace {

using namespace std::chrono_literals;

TEST(SeriesTracker, StragglerAndRepeatedNumberAreToldApartByAStart) {
  TrackerRig rig(2);
  rig.send_start(1, 1);
  rig.send_image(1, 0, 1);
  rig.send_end(1);
  rig.send_image(1, 0, 1);
  rig.send_start(1, 1);
  rig.send_end(1);
  EXPECT_EQ(rig.news(), "[1 0 end] [1 0 end]");

  rig.send_start(2);
  rig.send_image(1, 1);
  rig.send_end(1);
  rig.pass(1s);
  EXPECT_EQ(rig.news(), "[2 (stale)");
}

TEST(SeriesTracker, UsedNumberBeginsASeriesAfterAPause) {
  for (const std::size_t links : {1, 2}) {
    TrackerRig rig(links);
    rig.send_start(1, 2);
    rig.send_images(1, {0, 1});
    rig.send_end(1);
    rig.pass(tracker_wait);
    rig.send_images(1, {1});
    rig.pass(SeriesTracker::restart_pause);
    rig.send_images(1, {7, 8});
    rig.pass(tracker_wait);
    EXPECT_EQ(rig.news(), "[1 0 1 end] (stale) [1? 7 8");
  }
}

TEST(SeriesTracker, SeriesThatWaitsForATriggerYieldsOnlyToARestart) {
  TrackerRig rig(1);
  rig.send_start(1, 100);
  rig.send_images(1, {0, 1, 2, 3});
  rig.send_start(2);
  rig.pass(1h);
  rig.send_images(1, {4, 5, 6});
  rig.send_images(1, {0, 1});
  rig.send_images(2, {0});
  EXPECT_EQ(rig.news(), "[1 0 1 2 3 superseded] [2 (stale) (stale) (stale) (stale) (stale) 0");

  rig.send_images(1, {0, 1, 2});
  EXPECT_EQ(rig.news(), "(stale) (stale) (stale)") << "a series that has just had a frame is running";
  rig.pass(SeriesTracker::restart_pause);
  rig.send_images(1, {0, 1, 2, 3, 4});
  EXPECT_EQ(rig.news(), "superseded] [1? 0 1 2 3 4");
}

TEST(SeriesTracker, UniqueIdIsNeverTakenForANewSeries) {
  TrackerRig rig(1);
  const SeriesId id{.number = 1, .unique = "only"};
  rig.tracker.start({.series = id}, 0, rig.now);
  rig.tracker.end(id, 0, rig.now);
  rig.pass(1h);
  rig.tracker.image({.series = id}, rig.now);
  EXPECT_EQ(rig.news(), "[1 end] (stale)");
}

TEST(SeriesTracker, EarlierNumberThatWasNeverSeenIsARestartAfterAPause) {
  for (const std::string unique : {"", "new"}) {
    TrackerRig rig(1);
    rig.send_start(8);
    rig.pass(SeriesTracker::restart_pause);
    for (const std::uint64_t number : {0, 1, 2, 3}) {
      rig.tracker.image({.series = {1, unique}, .frame = {.info = {.number = number}}}, rig.now);
    }
    EXPECT_EQ(rig.news(), "[8 superseded] [1? 0 1 2 3");
  }
}

TEST(SeriesTracker, SlowSeriesAfterARestartKeepsItsFirstImages) {
  TrackerRig rig(1);
  rig.send_start(8);
  rig.pass(SeriesTracker::restart_pause);
  for (const std::uint64_t number : {0, 1, 2}) {
    rig.send_image(1, number);
    rig.pass(SeriesTracker::restart_pause - 1ms);
  }
  EXPECT_EQ(rig.news(), "[8 superseded] [1? 0 1 2");
}

TEST(SeriesTracker, OnSeveralLinksARestartKeepsTheImagesWithinTheWait) {
  TrackerRig rig(2);
  rig.send_start(8);
  rig.pass(SeriesTracker::restart_pause);
  for (const std::uint64_t number : {1, 0, 2}) rig.send_image(1, number, number % 2);
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[8 superseded] [1? 0 1 2");
}

TEST(SeriesTracker, StrayBeforeALostConnectionIsNoFrameOfTheNextSeries) {
  for (const std::size_t links : {1, 2}) {
    TrackerRig rig(links);
    rig.send_start(8);
    rig.pass(SeriesTracker::restart_pause);
    rig.send_image(1, 1);
    rig.pass(1s);
    rig.tracker.interrupt();
    rig.send_start(1);
    rig.send_images(1, {0, 1, 2});
    rig.pass(tracker_wait);
    EXPECT_EQ(rig.news(), "[8 (stale) superseded] [1 0 1 2");
  }
}

TEST(SeriesTracker, LeftoversThatLookLikeARestartDoNotLockTheSeriesOut) {
  TrackerRig rig(1);
  rig.send_start(8);
  rig.pass(SeriesTracker::restart_pause);
  rig.send_images(7, {50, 51, 52, 53});
  rig.send_images(8, {0, 1, 2, 3});
  EXPECT_EQ(rig.news(), "[8 superseded] [7? 50 51 52 53 superseded] [8? 0 1 2 3");
}

TEST(SeriesTracker, RepeatedFrameBeforeARestartCostsTheNewSeriesNothing) {
  TrackerRig rig(1);
  rig.send_start(8);
  rig.send_image(8, 0);
  rig.tracker.interrupt();
  rig.pass(SeriesTracker::restart_pause);
  rig.send_image(8, 0);
  rig.send_images(1, {0, 1, 2});
  EXPECT_EQ(rig.news(), "[8 0 superseded] [8? 0 superseded] [1? 0 1 2");
}

TEST(SeriesTracker, StraysBeforeARestartAreNoPartOfItsSeries) {
  using Image = std::pair<std::uint64_t, std::uint64_t>;
  for (const auto& [series, number] : {Image{7, 0}, Image{1, 1}, Image{1, 55}}) {
    TrackerRig rig(1);
    rig.send_start(8);
    rig.pass(SeriesTracker::restart_pause);
    rig.send_image(series, number);
    rig.send_images(1, {1, 2, 3});
    EXPECT_EQ(rig.news(), "[8 (stale) superseded] [1? 1 2 3");
  }
}

TEST(SeriesTracker, StrayAmongARestartsImagesCostsOnlyItself) {
  using Image = std::pair<std::uint64_t, std::uint64_t>;
  for (const auto& [series, number] : {Image{7, 0}, Image{7, 5}, Image{1, 55}}) {
    TrackerRig rig(1);
    rig.send_start(8);
    rig.pass(SeriesTracker::restart_pause);
    rig.send_image(1, 0);
    rig.send_image(series, number);
    rig.send_images(1, {1, 2});
    EXPECT_EQ(rig.news(), "[8 (stale) superseded] [1? 0 1 2");
  }
}

TEST(SeriesTracker, ImageThatLacksItsUniqueIdStaysInARestartsSeries) {
  for (const std::uint64_t lacking : {0, 1, 2}) {
    TrackerRig rig(1);
    rig.send_start(8);
    rig.pass(SeriesTracker::restart_pause);
    for (const std::uint64_t number : {0, 1, 2, 3}) {
      const SeriesId id{.number = 1, .unique = number == lacking ? "" : "new", .lacks_unique = number == lacking};
      rig.tracker.image({.series = id, .frame = {.info = {.number = number}}}, rig.now);
    }
    EXPECT_EQ(rig.news(), "[8 superseded] [1? 0 1 2 3");
  }
}

TEST(SeriesTracker, OnSeveralLinksARestartsRepeatsAreKeptWithinTheWait) {
  TrackerRig rig(2);
  rig.send_start(1);
  rig.pass(tracker_wait);
  rig.send_images(1, {0, 1, 2});
  rig.pass(SeriesTracker::restart_pause);
  rig.send_images(1, {0, 1, 2});
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1 0 1 2 superseded] [1? 0 1 2");
}

TEST(SeriesTracker, SignOfARestartThatNoOtherFollowsIsCountedAsAStray) {
  const std::vector<std::pair<std::function<void(TrackerRig&)>, std::string>> sequels = {
      {[](TrackerRig& rig) { rig.pass(SeriesTracker::restart_pause); }, "[8 (stale)"},
      {[](TrackerRig& rig) { rig.send_image(8, 0); }, "[8 (stale) 0"},
      {[](TrackerRig& rig) { rig.send_end(8); }, "[8 (stale) end]"},
      {[](TrackerRig& rig) { rig.send_start(1); }, "[8 (stale) superseded] [1"},
      {[](TrackerRig& rig) { rig.tracker.interrupt(); }, "[8 (stale)"},
      {[](TrackerRig& rig) { EXPECT_TRUE(rig.tracker.resume({8}, rig.now)); }, "[8 (stale)"},
      {[](TrackerRig& rig) { rig.tracker.shut_down(); }, "[8 (stale) shutdown]"}};
  for (const std::size_t links : {1, 2}) {
    for (const auto& [sequel, expected] : sequels) {
      TrackerRig rig(links);
      rig.send_start(8);
      rig.pass(SeriesTracker::restart_pause);
      rig.send_image(1, 0);
      rig.pass(1s);
      sequel(rig);
      rig.pass(3 * tracker_wait);
      EXPECT_EQ(rig.news(), expected) << links << " links";
    }
  }
}

TEST(SeriesTracker, EarlierNumberIsARestartAtOnceAfterALostConnection) {
  TrackerRig rig(1);
  rig.send_start(8);
  rig.tracker.interrupt();
  rig.send_images(8, {0});
  rig.send_images(7, {55});
  rig.tracker.interrupt();
  rig.send_images(1, {0, 1});
  EXPECT_EQ(rig.news(), "[8 0 (stale) superseded] [1? 0 1");
}

TEST(SeriesTracker, RestartThatReusesTheNumberOfAShortOpenSeriesDoesNotJoinIt) {
  for (const std::size_t links : {1, 2}) {
    for (const std::uint64_t length : {1, 2}) {
      TrackerRig rig(links);
      rig.send_start(1, 100);
      for (std::uint64_t number = 0; number < length; ++number) rig.send_image(1, number);
      rig.pass(tracker_wait);
      rig.news();
      rig.pass(SeriesTracker::restart_pause);
      rig.send_images(1, {0, 1, 2, 3});
      rig.pass(tracker_wait);
      EXPECT_EQ(rig.news(), "superseded] [1? 0 1 2 3") << links << " links, " << length << " frames";
    }
  }
}

TEST(SeriesTracker, OneFrameSeriesAfterARestartIsNoDuplicate) {
  TrackerRig rig(1);
  rig.send_start(1, 100);
  rig.send_image(1, 0);
  rig.pass(SeriesTracker::restart_pause);
  rig.send_image(1, 0);
  rig.send_end(1);
  EXPECT_EQ(rig.news(), "[1 0 superseded] [1? 0 end]");
}

TEST(SeriesTracker, AfterALostConnectionAndAPauseNoFrameJoinsTheOpenSeries) {
  TrackerRig rig(1);
  rig.send_start(1, 100);
  rig.tracker.interrupt();
  rig.pass(SeriesTracker::restart_pause);
  rig.send_images(1, {0, 1});
  rig.tracker.interrupt();
  rig.pass(SeriesTracker::restart_pause);
  rig.send_images(1, {40, 41});
  EXPECT_EQ(rig.news(), "[1 superseded] [1? 0 1 superseded] [1? 40 41");
}

TEST(SeriesTracker, AfterALostConnectionARepeatedFrameIsARestartAtOnce) {
  TrackerRig rig(1);
  rig.send_start(1, 100);
  rig.send_images(1, {0, 1, 2});
  rig.tracker.interrupt();
  rig.send_images(1, {0, 1, 2, 3});
  rig.send_end(1);
  rig.tracker.interrupt();
  rig.send_images(1, {0, 1});
  EXPECT_EQ(rig.news(), "[1 0 1 2 superseded] [1? 0 1 2 3 end] [1? 0 1");
}

TEST(SeriesTracker, SeriesOutlastsAShortInterruptionOneOfItsLinksAndWhatARelayVouchesFor) {
  TrackerRig rig(2);
  rig.send_start(1, 100);
  rig.send_image(1, 0, 1);
  rig.tracker.interrupt();
  rig.send_image(1, 1);
  rig.tracker.interrupt(false);
  rig.pass(1h);
  rig.send_image(1, 2);
  rig.tracker.interrupt();
  rig.pass(1h);
  EXPECT_TRUE(rig.tracker.resume({1}, rig.now));
  rig.send_images(1, {2, 3});
  EXPECT_EQ(rig.news(), "[1 0 1 2 (duplicate) 3");
}

}  // namespace
}  // namespace ringstream
