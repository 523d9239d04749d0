// The order of frames and series: gaps, doubtful numbers, and links that overtake each other.

#include <functional>
#include <random>

#include "tests/unit/sources/tracker_rig.hpp"

namespace ringstream {
namespace {

using namespace std::chrono_literals;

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
