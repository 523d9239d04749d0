#include "transport/sharing_watch.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace ringstream {
namespace {

using namespace std::chrono_literals;

/// A PUSH socket that deals its messages among the watch's links and `others`, one every 10 ms.
struct Dealer {
  explicit Dealer(std::size_t own_links) : links(own_links), watch(own_links) {}

  void deal(const StreamMessage& message) {
    turn %= links + others;
    if (turn < links) watch.note(turn, message, now);
    ++turn;
    pass(10ms);
  }
  void pass(SharingWatch::Time::duration time) {
    watch.advance(now += time);
    found |= watch.verdict().has_value();
  }
  void start(std::uint64_t length) {
    deal(StartMessage{.series = {++series},
                      .header = {.expected_frames = announces ? std::optional(length) : std::nullopt}});
  }
  void frames(std::uint64_t from, std::uint64_t to) {
    for (std::uint64_t frame = from; frame < to; ++frame) {
      if (!drops(frame)) deal(ImageMessage{.series = {series}, .frame = frame});
    }
  }
  void end() {
    deal(EndMessage{{series}});
    pass(3s);
  }
  void whole(std::uint64_t length) {
    start(length);
    frames(0, length);
    end();
  }

  std::size_t links;
  SharingWatch watch;
  std::size_t others = 0;
  std::size_t turn = 0;
  bool announces = true;
  std::function<bool(std::uint64_t)> drops = [](std::uint64_t /*frame*/) { return false; };
  std::uint64_t series = 0;
  SharingWatch::Time now;
  bool found = false;
};

/// With every number of links and other consumers up to three, and whoever has the first turn.
void with_every_dealer(const std::function<void(Dealer&)>& check) {
  for (std::size_t links = 1; links <= 3; ++links) {
    for (std::size_t others = 1; others <= 3; ++others) {
      for (std::size_t first = 0; first < 2 * (links + others); ++first) {
        SCOPED_TRACE(testing::Message() << links << " links, " << others << " others, first turn " << first);
        Dealer dealer(links);
        dealer.others = others;
        dealer.turn = first;
        dealer.announces = first < links + others;
        check(dealer);
      }
    }
  }
}

TEST(SharingWatch, LongSeriesShowsAnotherConsumerWithinTwoSeconds) {
  with_every_dealer([](Dealer& dealer) {
    dealer.start(10'000);
    dealer.frames(0, 200);
    EXPECT_TRUE(dealer.found);
  });
}

TEST(SharingWatch, SoDoesOneThatWasJoinedLate) {
  with_every_dealer([](Dealer& dealer) {
    dealer.frames(5000, 5200);
    EXPECT_TRUE(dealer.found);
  });
}

TEST(SharingWatch, ShortSeriesShowItToo) {
  for (std::uint64_t length = 1; length <= 12; ++length) {
    with_every_dealer([length](Dealer& dealer) {
      while (dealer.series < 40 && !dealer.found) dealer.whole(length);
      if (dealer.links == 1 && dealer.others == 1) {
        EXPECT_LE(dealer.series, 8U) << length << " frames";
      } else if (const std::size_t round = dealer.links + dealer.others; round % (length + 2) != 0) {
        EXPECT_TRUE(dealer.found) << length << " frames";
      } else if (dealer.announces) {
        // The same messages of each series come here, as they do after aborts or from old firmware.
        EXPECT_TRUE(dealer.found || dealer.watch.has_doubt()) << length << " frames";
      }
    });
  }
}

TEST(SharingWatch, ConsumerThatJoinsWithinASeriesShowsByTheNextStart) {
  for (const std::uint64_t length : {300, 301}) {
    with_every_dealer([length](Dealer& dealer) {
      const std::size_t others = std::exchange(dealer.others, 0);
      dealer.whole(10);
      dealer.start(length);
      dealer.frames(0, 100);
      dealer.others = others;
      dealer.frames(100, length);
      EXPECT_TRUE(dealer.watch.has_stride());
      dealer.end();
      dealer.start(length);
      dealer.frames(0, 200);
      EXPECT_TRUE(dealer.found);
    });
  }
}

TEST(SharingWatch, WriterThatStallsDoesNotUndoTheSign) {
  Dealer dealer(1);
  dealer.others = 1;
  dealer.start(1000);
  dealer.frames(0, 40);
  dealer.others = 0;
  dealer.frames(40, 200);
  EXPECT_TRUE(dealer.found);
}

TEST(SharingWatch, FramesThatTheSenderDropsAreNoSign) {
  std::mt19937 random(1);
  const std::vector<std::function<bool(std::uint64_t)>> ways = {
      [](std::uint64_t /*frame*/) { return false; },
      [](std::uint64_t frame) { return frame % 2 == 1; },
      [](std::uint64_t frame) { return frame % 3 == 2; },
      [](std::uint64_t frame) { return frame % 4 == 3; },
      [](std::uint64_t frame) { return frame % 10 != 0; },
      [](std::uint64_t frame) { return frame > 50 && frame % 2 == 0; },
      [](std::uint64_t frame) { return frame % 100 >= 20; },
      [&random](std::uint64_t /*frame*/) { return random() % 2 == 0; },
      [&random](std::uint64_t /*frame*/) { return random() % 10 != 0; }};
  for (std::size_t way = 0; way < ways.size(); ++way) {
    for (const std::size_t links : {1, 2, 3, 8}) {
      for (const std::uint64_t length : {0, 1, 2, 3, 7, 400, 401}) {
        for (const bool announces : {true, false}) {
          Dealer dealer(links);
          dealer.drops = ways[way];
          dealer.announces = announces;
          for (int count = 0; count < 30; ++count) dealer.whole(length);
          EXPECT_FALSE(dealer.found) << "way " << way << ", " << links << " links, " << length << " frames";
        }
      }
    }
  }
}

TEST(SharingWatch, EndThatComesOutOfTurnClearsAStride) {
  Dealer dealer(1);
  dealer.drops = [](std::uint64_t frame) { return frame % 2 == 0; };
  dealer.whole(100);
  EXPECT_FALSE(dealer.found || dealer.watch.has_doubt());
}

TEST(SharingWatch, LateJoinsAbortsAndFirmwareWithoutEndsAreNoSign) {
  for (const std::size_t links : {1, 2, 5}) {
    for (const std::uint64_t length : {1, 2, 30}) {
      Dealer dealer(links);
      for (int count = 0; count < 30; ++count) {
        dealer.watch.forget();
        ++dealer.series;
        dealer.frames(500, 500 + length);
        dealer.end();
      }
      for (int count = 0; count < 30; ++count) {
        dealer.start(1000);
        dealer.frames(0, length - 1);
        dealer.end();
      }
      for (int count = 0; count < 30; ++count) {
        dealer.start(length);
        dealer.frames(0, count < 15 ? length : 0);
        dealer.pass(3s);
      }
      EXPECT_FALSE(dealer.found) << links << " links, " << length << " frames";
    }
  }
}

TEST(SharingWatch, ConsumerThatKeepsUpWithUnderHalfOfTheFramesHasNoDoubtForLong) {
  for (const double frames_for_each : {2.05, 2.5, 2.95, 7.3}) {
    Dealer dealer(1);
    dealer.start(2000);
    dealer.frames(0, 20);
    std::size_t in_doubt = 0;
    for (std::size_t taken = 0; 20 + static_cast<double>(taken) * frames_for_each < 2000; ++taken) {
      const auto frame = 20 + static_cast<std::uint64_t>(static_cast<double>(taken) * frames_for_each);
      dealer.frames(frame, frame + 1);
      in_doubt = dealer.watch.has_doubt() ? in_doubt + 1 : 0;
      ASSERT_LT(in_doubt, 64U) << frames_for_each;
    }
    dealer.pass(1min);
    EXPECT_FALSE(dealer.found) << frames_for_each;
  }
}

TEST(SharingWatch, FramesThatAreDroppedBesideAWriterProveNothing) {
  SharingWatch watch(1);
  SharingWatch::Time now;
  watch.note(0, StartMessage{}, now);
  for (std::uint64_t frame = 1; frame < 1000; frame += frame % 5 == 0 ? 3 : 2) {
    ASSERT_EQ(watch.note(0, ImageMessage{.frame = frame}, now += 10ms), SharingWatch::Proof::none);
  }
}

TEST(SharingWatch, EndThatWaitsForADisarmIsNoSignAtOnce) {
  Dealer dealer(1);
  dealer.drops = [](std::uint64_t frame) { return frame > 50 && frame % 2 == 1; };
  dealer.start(200);
  dealer.frames(0, 200);
  dealer.pass(3s);
  EXPECT_FALSE(dealer.found);
  dealer.pass(3s);
  EXPECT_TRUE(dealer.found);
}

TEST(SharingWatch, FewReportedDropsDoNotExplainAStride) {
  Dealer dealer(1);
  dealer.others = 1;
  dealer.watch.sender_reports(7);
  dealer.start(10'000);
  dealer.frames(0, 300);
  EXPECT_TRUE(dealer.found);
}

TEST(SharingWatch, StartsThatCannotBeReadAreNotMissing) {
  Dealer dealer(1);
  while (++dealer.series < 10) {
    dealer.deal(BadMessage{});
    dealer.frames(0, 1);
    dealer.end();
  }
  EXPECT_FALSE(dealer.found);
}

TEST(SharingWatch, AbortsWithoutEndsOnSeveralLinksAreNoSign) {
  Dealer dealer(4);
  while (dealer.series < 20) {
    dealer.start(100);
    dealer.frames(0, 2);
  }
  EXPECT_FALSE(dealer.found);
}

TEST(SharingWatch, SeriesThatIsNeverTriggeredLeavesNoDoubt) {
  Dealer dealer(1);
  while (dealer.series < 3) {
    dealer.start(100);
    dealer.end();
    EXPECT_FALSE(dealer.watch.has_doubt());
  }
}

TEST(SharingWatch, LinkThatLagsIsNoSign) {
  SharingWatch watch(2);
  SharingWatch::Time now;
  for (std::uint64_t frame = 0; frame < 1000; frame += 2) watch.note(0, ImageMessage{.frame = frame}, now += 10ms);
  EXPECT_FALSE(watch.verdict() || watch.has_doubt());
}

}  // namespace
}  // namespace ringstream
