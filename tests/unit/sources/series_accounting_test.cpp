// A seeded detector that loses, repeats, reorders and delays frames, and knows what must become of each.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "sources/series/series_tracker.hpp"

namespace ringstream {
namespace {

struct SeriesAccount {
  /// Those passed on, to be reduced or as damaged, in their order.
  std::vector<std::uint64_t> frames;
  std::map<std::string, std::size_t> rejected;
  std::uint64_t missing = 0;
  std::string ending;
};

struct Ledger : SeriesOutput {
  void begin(SeriesStart /*start*/) override { accounts.emplace_back(); }
  void submit(Frame frame) override { accounts.back().frames.push_back(frame.info.number); }
  void lose(const LostFrame& frame) override {
    accounts.back().frames.push_back(frame.number);
    ++accounts.back().rejected[std::string(frame.reason)];
  }
  void skip(std::uint64_t /*count*/) override {}
  void reject_in_series(const Misfit& image) override { ++accounts.back().rejected[std::string(image.reason)]; }
  void reject_stray(const Misfit& /*image*/) override { ++strays; }
  void end(Ending ending) override {
    accounts.back().missing = ending.missing;
    accounts.back().ending = ending.reason;
  }

  std::vector<SeriesAccount> accounts;
  std::size_t strays = 0;
};

class FaultyDetector {
 public:
  explicit FaultyDetector(unsigned seed) : random_(seed) {}

  /// Returns what must be made of it.
  SeriesAccount send_series(std::uint64_t series) {
    const std::uint64_t length = random_() % 40;
    tracker_.start(
        {.series = {series}, .header = {.expected_frames = one_in(3) ? std::nullopt : std::optional(length)}}, 0, now_);
    SeriesAccount account;
    std::vector<std::uint64_t> withheld;
    for (std::uint64_t first = 0, count = 0; first < length; first += count) {
      count = std::min<std::uint64_t>(1 + random_() % 6, length - first);
      std::vector<std::uint64_t> burst(count);
      std::iota(burst.begin(), burst.end(), first);
      std::ranges::shuffle(burst, random_);
      for (const std::uint64_t number : burst) {
        if (number > 0 && one_in(8)) {
          withheld.push_back(number);
        } else {
          send_frame(series, number, account);
        }
      }
      if (one_in(3)) tracker_.advance(now_ += wait);
      if (series > 1 && one_in(10)) {
        send_image(series - 1, 0);
        ++leftovers;
      }
    }
    tracker_.advance(now_ += wait);
    std::ranges::sort(account.frames);
    for (const std::uint64_t number : withheld) {
      if (number > account.frames.back()) continue;
      const bool comes_late = one_in(2);
      if (comes_late) send_image(series, number);
      ++(comes_late ? account.rejected["late"] : account.missing);
    }
    account.ending = series < series_count && one_in(4) ? "superseded" : "end";
    if (account.ending == "end") tracker_.end({series}, 0, now_);
    return account;
  }

  static constexpr std::uint64_t series_count = 10;
  Ledger ledger;
  std::size_t leftovers = 0;

 private:
  static constexpr std::chrono::milliseconds wait{10};

  bool one_in(unsigned count) { return random_() % count == 0; }

  void send_image(std::uint64_t series, std::uint64_t number, std::string_view fault = {}) {
    tracker_.image({.series = {series}, .frame = {.info = {.number = number}}, .fault = fault}, now_);
  }

  void send_frame(std::uint64_t series, std::uint64_t number, SeriesAccount& account) {
    const bool damaged = one_in(12);
    send_image(series, number, damaged ? "truncated" : "");
    account.frames.push_back(number);
    if (damaged) ++account.rejected["truncated"];
    if (!one_in(8)) return;
    send_image(series, account.frames[random_() % account.frames.size()]);
    ++account.rejected["duplicate"];
  }

  std::mt19937 random_;
  SeriesTracker tracker_{ledger, 1, wait};
  SeriesTracker::Time now_{std::chrono::hours(1)};
};

TEST(SeriesAccounting, EachFaultIsCountedUnderItsNameInItsSeries) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    FaultyDetector detector(seed);
    std::vector<SeriesAccount> wanted;
    for (std::uint64_t series = 1; series <= FaultyDetector::series_count; ++series) {
      wanted.push_back(detector.send_series(series));
    }
    ASSERT_EQ(detector.ledger.accounts.size(), wanted.size()) << "seed " << seed;
    ASSERT_EQ(detector.ledger.strays, detector.leftovers) << "seed " << seed;
    const auto facts = [](const SeriesAccount& each) {
      return std::tie(each.frames, each.rejected, each.missing, each.ending);
    };
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      ASSERT_EQ(facts(detector.ledger.accounts[index]), facts(wanted[index]))
          << "seed " << seed << ", series " << index + 1;
    }
  }
}

}  // namespace
}  // namespace ringstream
