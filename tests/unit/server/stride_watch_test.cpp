#include "server/series/stride_watch.hpp"

#include <gtest/gtest.h>

namespace ringstream {
namespace {

TEST(StrideWatch, SeriesWithoutStartsOrEndsAreTornButAbortedOnesAreNot) {
  StrideWatch watch(1);
  const auto send_series = [&watch](bool has_start, bool has_frame, bool has_end) {
    for (int series = 0; series < 24; ++series) {
      watch.begin_series(has_start, 1);
      if (has_frame) watch.note(0);
      watch.end_series(has_end);
    }
    return watch.shared();
  };
  EXPECT_FALSE(send_series(true, false, true));
  EXPECT_TRUE(send_series(true, true, false));
  EXPECT_FALSE(send_series(true, true, true));
  EXPECT_TRUE(send_series(false, true, true));
  EXPECT_FALSE(send_series(true, true, true));
}

TEST(StrideWatch, ShortSeriesAddUp) {
  StrideWatch watch(1);
  for (std::uint64_t series = 0; series < 6; ++series) {
    EXPECT_EQ(watch.shared_among(), std::nullopt);
    watch.begin_series(true, 10);
    for (std::uint64_t number = series % 2; number < 10; number += 2) watch.note(number);
  }
  EXPECT_EQ(watch.shared_among(), 2U);
}

}  // namespace
}  // namespace ringstream
