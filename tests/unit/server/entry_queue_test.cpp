#include "pipeline/stages/entry_queue.hpp"

#include <gtest/gtest.h>

#include <future>

#include "pipeline/stages/reorder_buffer.hpp"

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

/// As the pipeline's workers do. Returns the numbers in the order of delivery, with -1 for an event.
std::vector<std::int64_t> delivered_by_workers(EntryQueue& queue, const std::function<void(ReorderBuffer&)>& feed) {
  std::vector<std::int64_t> delivered;
  ReorderBuffer in_order("deliver", 8);
  const auto work = [&] {
    while (queue.begin_turn()) {
      ReorderBuffer::Place& place = in_order.reserve();
      const EntryQueue::WorkerShare taken = queue.take(4);
      queue.end_turn();
      std::vector<std::int64_t> numbers(taken.event ? 1 : 0, -1);
      for (const Frame& frame : taken.frames) numbers.push_back(static_cast<std::int64_t>(frame.info.number));
      const auto deliver = [&delivered, numbers] { delivered.insert(delivered.end(), numbers.begin(), numbers.end()); };
      if (!taken.event && queue.release(taken.frames.size(), taken.frame_bytes)) {
        in_order.run_or_fill(place, deliver, numbers.size());
      } else {
        in_order.fill(place, deliver, numbers.size());
      }
    }
  };
  const std::array workers{std::jthread(work), std::jthread(work), std::jthread(work)};
  feed(in_order);
  in_order.wait_until_done(queue.pushed());
  queue.close();
  return delivered;
}

TEST(EntryQueue, FramesStayInOrderWhenAWorkerAwaitsThemAwake) {
  EntryQueue queue(std::size_t{1} << 20U, Overload::hold, 3);
  queue.await_frames_awake();
  std::vector<std::int64_t> sent;
  const std::vector delivered = delivered_by_workers(queue, [&](ReorderBuffer& in_order) {
    for (std::uint64_t number = 0; number < 600; ++number) {
      ASSERT_TRUE(queue.push_frame({.info = {.number = number}}));
      sent.push_back(static_cast<std::int64_t>(number));
      // Single frames, bursts, and pauses that outlast the worker's patience.
      if (number % 100 < 70) in_order.wait_until_done(queue.pushed());
      if (number % 200 == 30) std::this_thread::sleep_for(std::chrono::milliseconds(6));
      if (number % 250 != 249) continue;
      queue.push_event(Ending{});
      sent.push_back(-1);
    }
  });
  EXPECT_EQ(delivered, sent);
}

TEST(ReorderBuffer, RunsAJobOnTheCallersThreadOnlyInItsTurn) {
  std::vector<std::thread::id> ran_on;
  const auto job = [&] { ran_on.push_back(std::this_thread::get_id()); };
  ReorderBuffer in_order("deliver", 2);
  ReorderBuffer::Place& first = in_order.reserve();
  in_order.run_or_fill(in_order.reserve(), job, 1);
  EXPECT_TRUE(ran_on.empty());
  in_order.run_or_fill(first, job, 1);
  in_order.wait_until_done(2);
  EXPECT_EQ(ran_on.at(0), std::this_thread::get_id());
  EXPECT_NE(ran_on.at(1), std::this_thread::get_id());
}

}  // namespace
}  // namespace ringstream::stages
