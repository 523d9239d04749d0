#include "sources/series/intake.hpp"

#include <thread>

#include "tests/unit/sources/tracker_rig.hpp"

namespace ringstream {
namespace {

TEST(Intake, LinksThatMayHoldOneFrameEachStillLoseNone) {
  constexpr std::size_t links = 3;
  constexpr std::uint64_t frames = 300;
  TrackerRig output(links);
  Intake intake({.links = links, .reorder_wait = std::chrono::minutes(1), .most_held_bytes = links}, output);
  {
    std::vector<std::jthread> threads;
    threads.reserve(links);
    for (std::size_t link = 0; link < links; ++link) {
      threads.emplace_back([&, link] {
        if (link == 0) intake.start({.series = {1}, .header = {.expected_frames = frames}}, link);
        for (std::uint64_t number = link; number < frames; number += links) {
          intake.image({.series = {1}, .link = link, .frame = {.info = {.number = number}}});
        }
      });
    }
  }
  intake.end({1}, 0);
  std::string wanted = "[1";
  for (std::uint64_t number = 0; number < frames; ++number) wanted += fmt::format(" {}", number);
  EXPECT_EQ(output.news(), wanted + " end]");
}

}  // namespace
}  // namespace ringstream
