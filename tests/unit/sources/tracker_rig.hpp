#pragma once

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "sources/series/series_tracker.hpp"

namespace ringstream {

inline constexpr std::chrono::milliseconds tracker_wait{100};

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
    words_.push_back(ending.reason + (ending.missing > 0 ? fmt::format(" missing={}", ending.missing) : "") +
                     (ending.error ? " mixed]" : "]"));
  }

  SeriesTracker tracker;
  SeriesTracker::Time now{std::chrono::hours(1)};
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

}  // namespace ringstream
