#include "pipeline/stages/entry_queue.hpp"

#include <gtest/gtest.h>

#include <future>

namespace ringstream::stages {
namespace {

TEST(EntryQueue, StartsWaitOnceTheyFillASixteenthOfTheMemory) {
  constexpr std::size_t header_bytes = std::size_t{1} << 20U;
  EntryQueue queue(0, Overload::shed, 1, 16 * header_bytes);
  SeriesStart start;
  start.header = std::make_shared<SeriesHeader>(SeriesHeader{.fields_json = std::string(header_bytes, ' ')});
  queue.push_event(start);
  auto second = std::async(std::launch::async, [&] { queue.push_event(start); });
  EXPECT_EQ(second.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  queue.take(1);
  second.get();
  EXPECT_EQ(queue.pushed(), 2U);
}

}  // namespace
}  // namespace ringstream::stages
