// Images of other series among those of the running one.

#include "tests/unit/sources/tracker_rig.hpp"

namespace ringstream {
namespace {

using namespace std::chrono_literals;

TEST(SeriesTracker, LeftoversOfAnEarlierSeriesThatWasNeverSeenAreStale) {
  for (const std::size_t links : {1, 2}) {
    TrackerRig rig(links);
    rig.send_start(8, 3);
    rig.pass(tracker_wait);
    rig.send_images(7, {55, 56, 57, 58});
    rig.send_end(7);
    rig.pass(tracker_wait);
    rig.send_images(8, {0, 1, 2});
    rig.send_end(8);
    EXPECT_EQ(rig.news(), "[8 (stale) (stale) (stale) (stale) 0 1 2 end]");
  }
}

TEST(SeriesTracker, SeriesThatAStrayImageHasDisplacedIsJoinedAgain) {
  TrackerRig rig(1);
  rig.send_start(8, 100);
  rig.send_images(9, {55});
  rig.send_images(8, {0, 1, 2, 3});
  EXPECT_EQ(rig.news(), "[8 superseded] [9? 55 superseded] [8? 0 1 2 3");
  rig.send_images(10, {0});
  rig.send_end(10);
  rig.send_images(8, {4, 5, 6, 7});
  EXPECT_EQ(rig.news(), "superseded] [10? 0 end] [8? 4 5 6 7");
}

TEST(SeriesTracker, LeftoversInARowDisplaceNoSeriesThatIsUnderWay) {
  TrackerRig rig(1);
  rig.send_start(8, 20);
  rig.send_images(9, {0, 1, 2});
  rig.send_images(8, {17, 18, 19});
  rig.send_end(8);
  rig.send_images(9, {3});
  EXPECT_EQ(rig.news(), "[8 superseded] [9? 0 1 2 (stale) (stale) (stale) 3");
}

TEST(SeriesTracker, TwoStrayImagesFarApartAreStillOnlyTwo) {
  TrackerRig rig(1);
  rig.send_start(8, 100);
  rig.send_images(9, {55, 60});
  rig.pass(tracker_wait);
  rig.send_images(8, {0, 1, 2, 3});
  EXPECT_EQ(rig.news(), "[8 superseded] [9? 55 60 superseded missing=4] [8? 0 1 2 3");
}

TEST(SeriesTracker, StrayImageOnOneOfSeveralLinksCostsNoLaterSeries) {
  TrackerRig rig(2);
  rig.send_start(8, 2, 0);
  rig.send_image(8, 0, 1);
  rig.send_image(9999, 55, 0);
  rig.send_image(8, 1, 0);
  rig.send_end(8, 1);
  rig.send_start(9, 1, 1);
  rig.pass(3 * tracker_wait);
  rig.send_image(9, 0, 0);
  EXPECT_EQ(rig.news(), "[8 0 1 end] [9 (stale) 0");
}

TEST(SeriesTracker, StraysBetweenTheImagesOfASeriesDoNotAddUpToAnother) {
  TrackerRig rig(2);
  rig.send_start(8, 100, 0);
  rig.send_image(8, 0, 1);
  for (std::uint64_t number = 1; number <= 3; ++number) {
    rig.send_image(9999, 54 + number, 0);
    rig.send_image(8, number, 0);
  }
  rig.pass(3 * tracker_wait);
  rig.send_image(8, 4, 1);
  EXPECT_EQ(rig.news(), "[8 0 1 2 3 (stale) (stale) (stale) 4");
}

TEST(SeriesTracker, LeftoverBehindTheFirstImageOfASeriesCostsItNothing) {
  TrackerRig rig(2);
  rig.send_start(8, 2, 0);
  rig.send_image(8, 0, 1);
  rig.send_image(9, 0, 0);
  rig.send_image(8, 1, 0);
  rig.send_end(8, 1);
  rig.send_start(9, 1, 1);
  EXPECT_EQ(rig.news(), "[8 0 1 end] [9 0");
}

TEST(SeriesTracker, ThirdImageShowsThatThoseBeforeALeftoverWereNoStrays) {
  TrackerRig rig(2);
  rig.send_start(8, 3, 0);
  rig.send_image(8, 0, 1);
  rig.send_image(9, 0, 0);
  rig.send_image(8, 1, 0);
  rig.send_images(9, {1, 2});
  rig.pass(tracker_wait - 1ms);
  rig.send_image(8, 2, 1);
  rig.pass(tracker_wait - 1ms);
  rig.send_end(8, 1);
  rig.send_start(9, 3, 1);
  EXPECT_EQ(rig.news(), "[8 0 1 2 end] [9 0 1 2");
}

TEST(SeriesTracker, LeftoversAmongASeriesThatWasJoinedLateLeaveItAlone) {
  TrackerRig rig(1);
  rig.send_start(8, 100);
  for (const std::uint64_t number : {0, 1, 2}) {
    rig.send_image(9, number);
    rig.send_images(8, {2 * number, 2 * number + 1});
  }
  rig.pass(SeriesTracker::restart_pause);
  EXPECT_EQ(rig.news(), "[8 superseded] [9? 0 (stale) (stale) 1 (stale) (stale) 2 (stale) (stale)");
}

}  // namespace
}  // namespace ringstream
