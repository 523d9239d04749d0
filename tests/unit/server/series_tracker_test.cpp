#include "server/series/series_tracker.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace ringstream {
namespace {

using namespace std::chrono_literals;

constexpr auto tracker_wait = 100ms;

/// A tracker, and what came out of it as text: "[1 0 1 end]" is series 1 with frames 0 and 1.
class TrackerRig : public SeriesOutput {
 public:
  explicit TrackerRig(std::size_t links) : tracker(*this, links, tracker_wait) {}

  void send_start(std::uint64_t series, std::optional<std::uint64_t> expected = {}, std::size_t link = 0) {
    tracker.start({.series = {series}, .header = {.expected_frames = expected}}, link, now);
  }
  void send_image(std::uint64_t series, std::uint64_t number, std::size_t link = 0, std::string_view fault = {}) {
    tracker.image({.series = {series}, .link = link, .frame = {.info = {.number = number}}, .fault = fault}, now);
  }
  void send_images(std::uint64_t series, std::initializer_list<std::uint64_t> numbers) {
    for (const std::uint64_t number : numbers) send_image(series, number);
  }
  void send_end(std::uint64_t series, std::size_t link = 0) { tracker.end({series}, link, now); }
  void pass(SeriesTracker::Time::duration time) { tracker.advance(now += time); }
  [[nodiscard]] std::size_t held_bytes(std::size_t links) const {
    std::size_t bytes = 0;
    for (std::size_t link = 0; link < links; ++link) bytes += tracker.held_bytes(link);
    return bytes;
  }
  std::string news() { return fmt::format("{}", fmt::join(std::exchange(words_, {}), " ")); }

  void begin(SeriesStart start) override {
    EXPECT_FALSE(std::exchange(open, true));
    last_number_.reset();
    words_.push_back(fmt::format("[{}{}", start.id.series, start.joined_late ? "?" : ""));
  }
  void submit(Frame frame) override { numbered(frame.info.number, ""); }
  void lose(const LostFrame& frame) override { numbered(frame.number, fmt::format(":{}", frame.reason)); }
  void skip(std::uint64_t count) override { gaps_ -= count; }
  void reject_in_series(const Misfit& image) override {
    EXPECT_TRUE(open);
    reject_stray(image);
  }
  void reject_stray(const Misfit& image) override {
    ++images_out;
    words_.push_back(fmt::format("({})", image.reason));
  }
  void end(Ending ending) override {
    EXPECT_TRUE(std::exchange(open, false));
    EXPECT_EQ(std::exchange(gaps_, 0), 0U) << "every gap is reported";
    words_.push_back(ending.reason + (ending.missing > 0 ? fmt::format(" missing={}", ending.missing) : "") + "]");
  }

  SeriesTracker tracker;
  SeriesTracker::Time now{1h};
  bool open = false;
  std::uint64_t images_out = 0;

 private:
  void numbered(std::uint64_t number, std::string_view note) {
    EXPECT_TRUE(open);
    if (last_number_) {
      EXPECT_GT(number, *last_number_);
      gaps_ += number - *last_number_ - 1;
    }
    last_number_ = number;
    ++images_out;
    words_.push_back(fmt::format("{}{}", number, note));
  }

  std::vector<std::string> words_;
  std::optional<std::uint64_t> last_number_;
  std::uint64_t gaps_ = 0;
};

TEST(SeriesTracker, OneLinkNeverWaitsForMessagesInOrder) {
  TrackerRig rig(1);
  rig.send_start(1);
  rig.send_images(1, {0, 1});
  rig.send_start(2);
  rig.send_images(3, {7, 8});
  rig.send_images(1, {2});
  rig.send_end(2);
  rig.send_end(99);
  EXPECT_EQ(rig.news(), "[1 0 1 superseded] [2 superseded] [3? 7 8 (stale)");
  EXPECT_FALSE(rig.tracker.deadline());
  rig.tracker.shut_down();
  EXPECT_EQ(rig.news(), "shutdown]");
}

TEST(SeriesTracker, GapIsGivenUpAfterTheWait) {
  TrackerRig rig(1);
  rig.send_start(1);
  rig.send_images(1, {0, 4, 5});
  EXPECT_EQ(rig.tracker.deadline(), rig.now + tracker_wait);
  rig.pass(tracker_wait - 1ns);
  EXPECT_EQ(rig.news(), "[1 0");
  rig.pass(1ns);
  rig.send_images(1, {2, 2, 4});
  rig.send_end(1);
  EXPECT_EQ(rig.news(), "4 5 (late) (duplicate) (duplicate) end missing=2]");
}

TEST(SeriesTracker, ManyGapsShareOneWait) {
  TrackerRig rig(1);
  rig.send_start(1);
  rig.send_images(1, {0, 2, 4, 6});
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1 0 2 4 6");
}

TEST(SeriesTracker, SlowLinkIsWaitedForWhileItMakesProgress) {
  TrackerRig rig(2);
  rig.send_start(1, 6);
  rig.send_images(1, {1, 3, 5});
  rig.send_end(1);
  for (const std::uint64_t number : {0, 2, 4}) {
    rig.pass(tracker_wait - 1ms);
    rig.send_image(1, number, 1);
  }
  EXPECT_EQ(rig.news(), "[1 0 1 2 3 4 5 end]");
}

TEST(SeriesTracker, DamagedNumberDoesNotMakeTheRestLate) {
  TrackerRig rig(1);
  rig.send_start(1, 3);
  rig.send_images(1, {0, 70000, ~std::uint64_t{0}});
  rig.pass(1s);
  rig.send_images(1, {1, 2, 3});
  EXPECT_EQ(rig.news(), "[1 0 (out_of_range) (out_of_range) 1 2 3");
}

TEST(SeriesTracker, SeveralLinksWaitForAStartButNotForever) {
  TrackerRig rig(2);
  rig.send_image(1, 5, 0);
  rig.send_image(1, 4, 1);
  EXPECT_EQ(rig.news(), "");
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1? 4 5");
}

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
  EXPECT_EQ(rig.news(), "[8 0 (duplicate) superseded] [1? 0 1 2");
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

TEST(SeriesTracker, LinkThatIsPausedAtAGapKeepsTheRestOfItsSeries) {
  for (const std::uint64_t after_gap : {2, 50}) {
    TrackerRig rig(3);
    rig.send_start(1, 100, 0);
    rig.pass(tracker_wait);
    rig.send_start(2, 100, 1);
    rig.send_images(1, {0, after_gap});
    rig.tracker.note_pause(0);
    rig.pass(tracker_wait);
    rig.send_images(1, {after_gap + 1});
    EXPECT_EQ(rig.news(), fmt::format("[1 0 {} {}", after_gap, after_gap + 1));
  }
}

TEST(SeriesTracker, LinkThatIsPausedAtAGapGetsAWaitBeforeTheFramesOfAnotherLink) {
  TrackerRig rig(3);
  rig.send_start(1, 100, 0);
  rig.pass(tracker_wait);
  rig.send_images(1, {10, 12});
  rig.tracker.note_pause(0);
  rig.send_image(1, 20, 1);
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1 10 12");
  rig.pass(tracker_wait - 1ms);
  rig.send_image(1, 13, 0);
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "13 20");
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

TEST(SeriesTracker, WrongNumberStaysDoubtfulWhileTheSeriesNearsIt) {
  TrackerRig rig(1);
  rig.send_start(1, 100);
  rig.send_images(1, {0, 20});
  for (std::uint64_t number = 1; number < 19; ++number) {
    rig.pass(2 * tracker_wait);
    rig.send_image(1, number);
  }
  EXPECT_EQ(rig.news(), "[1 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18");
}

TEST(SeriesTracker, LoneFrameFarAheadIsFollowedOnlyWithASecondOrAfterSeconds) {
  TrackerRig rig(1);
  rig.send_start(1, 1000);
  rig.send_images(1, {0, 990});
  for (const std::uint64_t number : {1, 2}) {
    rig.pass(4s);
    rig.send_image(1, number);
  }
  EXPECT_EQ(rig.news(), "[1 0 1 2");
  rig.send_images(1, {500, 501});
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "500 501");
  rig.pass(5s);
  EXPECT_EQ(rig.news(), "990");
}

TEST(SeriesTracker, EveryHundredthFrameWaitsLongOnlyOnce) {
  TrackerRig rig(1);
  rig.send_start(1);
  rig.send_images(1, {0, 100});
  rig.pass(5s);
  rig.send_images(1, {200});
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1 0 100 200");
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

TEST(SeriesTracker, EndWithoutASeriesIsForgottenWhileShortSeriesKeepComing) {
  TrackerRig rig(2);
  rig.send_end(9);
  for (std::uint64_t series = 1; series < 9; ++series) {
    rig.send_start(series, 0, 0);
    rig.send_end(series, 1);
    rig.pass(tracker_wait / 2);
  }
  rig.news();
  rig.send_start(9, 1);
  rig.pass(2 * tracker_wait);
  EXPECT_EQ(rig.news(), "[9");
}

TEST(SeriesTracker, OnOneLinkNoEndComesBeforeItsStart) {
  TrackerRig rig(1);
  rig.send_start(1);
  rig.send_images(1, {0, 2});
  rig.send_end(2);
  rig.send_start(2);
  rig.send_images(2, {0});
  EXPECT_EQ(rig.news(), "[1 0 2 superseded missing=1] [2 0");
}

TEST(SeriesTracker, StartThatWaitsCountsWithItsMask) {
  TrackerRig rig(2);
  const auto mask = std::make_shared<Mask>();
  mask->values.resize(1'000'000);
  rig.tracker.start({.series = {1}, .header = {.channels = {{.mask = mask}}}}, 1, rig.now);
  EXPECT_GT(rig.tracker.held_bytes(1), 1'000'000U);
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.tracker.held_bytes(1), 0U);
}

/// As a relay deals out its backlog: each link has one long run, cut anywhere. The first takes many waits to read, and
/// meanwhile the others are paused, anywhere.
TEST(SeriesTracker, BacklogOnOneLinkIsWaitedForWhileItMakesProgress) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    constexpr std::size_t links = 3;
    constexpr std::uint64_t series_count = 30;
    TrackerRig rig(links);
    std::vector<std::function<void(std::size_t)>> messages;
    std::vector<std::string> wanted;
    for (std::uint64_t series = 1; series <= series_count; ++series) {
      messages.emplace_back([=, &rig](std::size_t link) { rig.send_start(series, 3, link); });
      for (const std::uint64_t number : {0, 1, 2}) {
        messages.emplace_back([=, &rig](std::size_t link) { rig.send_image(series, number, link); });
      }
      messages.emplace_back([=, &rig](std::size_t link) { rig.send_end(series, link); });
      wanted.push_back(fmt::format("[{} 0 1 2 end]", series));
    }
    const auto read = [&](std::size_t link, std::size_t from, std::size_t to, auto pace) {
      for (std::size_t index = from; index < to; ++index, rig.pass(pace)) messages[index](link);
    };
    const std::size_t second = 40 + random() % 5;
    const std::size_t paused_at = 70 + random() % 5;
    const std::size_t third = 100 + random() % 5;
    read(0, 0, 1, 0ms);
    read(1, second, paused_at, 0ms);
    rig.tracker.note_pause(1);
    read(2, third, messages.size(), 0ms);
    read(0, 1, second, tracker_wait / 4);
    read(1, paused_at, third, tracker_wait / 4);
    ASSERT_EQ(rig.news(), fmt::format("{}", fmt::join(wanted, " "))) << "seed " << seed;
  }
}

TEST(SeriesTracker, PausedLinkGetsAWholeWaitForWhatItHasYetToRead) {
  TrackerRig rig(2);
  rig.send_start(1, {}, 0);
  rig.send_start(2, 1, 1);
  rig.tracker.note_pause(1);
  rig.send_start(3, 1, 0);
  rig.pass(3 * tracker_wait);
  rig.pass(tracker_wait - 1ms);
  rig.send_image(2, 0, 1);
  EXPECT_EQ(rig.news(), "[1 superseded] [2 0");
}

TEST(SeriesTracker, NoInterleavingOfLinksChangesTheOutput) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::size_t links = 2 + random() % 4;
    TrackerRig rig(links);
    std::vector<std::deque<std::function<void()>>> queues(links);
    std::size_t dealt = 0;
    const auto deal = [&](auto send) {
      const std::size_t link = seed % 2 == 0 ? dealt % links : random() % links;
      queues[link].emplace_back([send, link] { send(link); });
      ++dealt;
    };
    std::vector<std::string> wanted;
    for (std::uint64_t series = 1; series <= 12; ++series) {
      const std::uint64_t length = random() % 6;
      const auto expected = random() % 3 == 0 ? std::nullopt : std::optional(length);
      const bool ends = series == 12 || random() % 4 != 0;
      deal([=, &rig](std::size_t link) { rig.send_start(series, expected, link); });
      wanted.push_back(fmt::format("[{}", series));
      for (std::uint64_t number = 0; number < length; ++number) {
        deal([=, &rig](std::size_t link) { rig.send_image(series, number, link); });
        wanted.push_back(std::to_string(number));
      }
      if (ends) deal([=, &rig](std::size_t link) { rig.send_end(series, link); });
      wanted.emplace_back(ends ? "end]" : "superseded]");
    }
    while (dealt > 0) {
      auto& queue = queues[random() % links];
      for (auto run = random() % 9; run > 0 && !queue.empty(); --run, --dealt, queue.pop_front()) queue.front()();
      rig.pass(100us);
    }
    rig.pass(tracker_wait);
    ASSERT_EQ(rig.news(), fmt::format("{}", fmt::join(wanted, " "))) << "seed " << seed;
  }
}

TEST(SeriesTracker, EveryImageComesOutOnceWhateverIsSent) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::size_t links = 1 + seed % 3;
    TrackerRig rig(links);
    std::uint64_t images_in = 0;
    for (std::uint64_t step = 0; step < 400; ++step) {
      const std::uint64_t series = step / 50 + random() % 3;
      const std::size_t link = random() % links;
      const auto event = random() % 24;
      if (event == 0) rig.send_start(series, random() % 12, link);
      if (event == 1) rig.send_end(series, link);
      if (event == 2) rig.tracker.hurry(rig.now);
      if (event == 3 || event == 4) rig.pass(random() % 150 * 1ms);
      if (event == 4 && seed % 2 == 0) rig.pass(SeriesTracker::restart_pause);
      if (event == 5) rig.tracker.unnumbered_image(SeriesId{series}, "malformed");
      if (event > 5) rig.send_image(series, random() % 16, link, event == 6 ? "truncated" : "");
      images_in += event >= 5;
      rig.tracker.note_pause(random() % links);
      ASSERT_TRUE(rig.held_bytes(links) == 0 || rig.tracker.deadline()) << "nothing is held without a deadline";
    }
    rig.tracker.shut_down();
    EXPECT_EQ(rig.images_out, images_in);
    EXPECT_EQ(rig.held_bytes(links), 0U);
    EXPECT_FALSE(rig.open);
  }
}

}  // namespace
}  // namespace ringstream
