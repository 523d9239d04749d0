#include "core/arena.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ringstream {
namespace {

TEST(Arena, RangesNeverOverlapAndAllComeBack) {
  constexpr std::size_t block_size = 1 << 16;
  const Buffer block = Buffer::allocate(block_size);
  const auto arena = std::make_shared<Arena>(block);
  std::mt19937 random(1);
  std::vector<std::pair<Buffer, std::byte>> held;
  std::size_t refusals = 0;
  for (int step = 0; step < 3000; ++step) {
    if (const std::optional<Buffer> range = arena->allocate(random() % 5000)) {
      ASSERT_TRUE(range->data() >= block.data() && range->data() + range->size() <= block.data() + block_size);
      std::ranges::fill(range->bytes(), static_cast<std::byte>(step));
      held.emplace_back(*range, static_cast<std::byte>(step));
    } else {
      ++refusals;
    }
    if (random() % 4 == 0) continue;
    std::swap(held[random() % held.size()], held.back());
    ASSERT_EQ(std::ranges::count(held.back().first.bytes(), held.back().second), held.back().first.size());
    held.pop_back();
  }
  EXPECT_GT(refusals, 0U);
  held.clear();
  EXPECT_EQ(arena->allocate(block_size - 1).value_or(Buffer()).data(), block.data());
}

TEST(Arena, OneThatIsHeldDoesNotKeepTheRestFromBeingUsedAgain) {
  const auto arena = std::make_shared<Arena>(Buffer::allocate(4096));
  const Buffer held = arena->allocate(1000).value_or(Buffer());
  for (int turn = 0; turn < 10; ++turn) EXPECT_EQ(arena->allocate(2000).value_or(Buffer()).data(), held.data() + 1024);
}

}  // namespace
}  // namespace ringstream
