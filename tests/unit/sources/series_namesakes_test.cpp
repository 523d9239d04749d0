// Series with one number and no unique id that overlap on several links.

#include <functional>
#include <random>

#include "tests/unit/sources/tracker_rig.hpp"

namespace ringstream {
namespace {

using namespace std::chrono_literals;

/// Deals four series numbered 1 in turn, and reads the links in a random order. Each frame carries its series' letter.
/// Returns what came out, and what should have.
std::pair<std::string, std::string> deal_namesakes(unsigned seed, std::size_t links, std::uint64_t length) {
  std::mt19937 random(seed);
  TrackerRig rig(links);
  std::vector<std::deque<std::function<void(std::size_t)>>> queues(links);
  std::size_t dealt = 0;
  const auto deal = [&](auto send) { queues[dealt++ % links].emplace_back(send); };
  const auto expected = seed % 3 == 0 ? std::nullopt : std::optional(length);
  std::vector<std::string> wanted;
  for (const char* letter : {"a", "b", "c", "d"}) {
    deal([=, &rig](std::size_t link) { rig.send_start(1, expected, link); });
    wanted.emplace_back("[1");
    for (std::uint64_t number = 0; number < length; ++number) {
      deal([=, &rig](std::size_t link) { rig.send_image(1, number, link, letter); });
      wanted.push_back(fmt::format("{}:{}", number, letter));
    }
    deal([&rig](std::size_t link) { rig.send_end(1, link); });
    wanted.emplace_back("end]");
  }
  while (dealt > 0) {
    const std::size_t link = random() % links;
    auto& queue = queues[link];
    for (auto run = random() % 12; run > 0 && !queue.empty(); --run, --dealt, queue.pop_front()) queue.front()(link);
    rig.pass(100us);
  }
  rig.pass(10 * tracker_wait);
  return {rig.news(), fmt::format("{}", fmt::join(wanted, " "))};
}

TEST(SeriesTracker, SeriesOfOneNumberKeepTheirOwnFramesHoweverTheLinksInterleave) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    const std::size_t links = 2 + seed % 4;
    const auto [news, wanted] = deal_namesakes(seed, links, links - 2 + seed / 4 % 7);
    ASSERT_EQ(news, wanted) << "seed " << seed;
  }
}

TEST(SeriesTracker, SeriesOfOneNumberThatAreShorterThanARoundOfTheLinksEndWithAnError) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::string news = deal_namesakes(seed, 5, 1).first;
    // The first may be whole and closed before anything shows that its number is repeated.
    EXPECT_EQ(news.find("end]", news.find(']')), std::string::npos) << "seed " << seed << ": " << news;
    EXPECT_NE(news.find("mixed]"), std::string::npos) << "seed " << seed << ": " << news;
  }
}

TEST(SeriesTracker, FramesOutOfOrderOnOneOfSeveralLinksStayInTheirSeries) {
  TrackerRig rig(2);
  rig.send_start(1, 6, 1);
  rig.send_images(1, {0, 3, 1, 2, 2, 4, 5});
  rig.send_end(1);
  rig.pass(tracker_wait);
  EXPECT_EQ(rig.news(), "[1 0 1 2 3 (duplicate) 4 5 end]");
}

TEST(SeriesTracker, StartBehindImagesOnTheirLinkIsTheirsUnlessItHasItsOwn) {
  for (const bool has_its_own : {false, true}) {
    TrackerRig rig(2);
    rig.send_images(1, {0, 1});
    rig.send_start(1);
    rig.send_images(1, {has_its_own ? 0U : 2U});
    rig.pass(3 * tracker_wait);
    EXPECT_EQ(rig.news(), has_its_own ? "[1? 0 1 superseded] [1 0" : "[1 0 1 2");
  }
}

}  // namespace
}  // namespace ringstream
