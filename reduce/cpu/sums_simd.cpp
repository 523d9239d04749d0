#include "protocol/simd_targets.hpp"
#include "reduce/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu/sums_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringstream::cpu::HWY_NAMESPACE {
namespace {

template <bool with_variance>
void sum_strided(const Tile& tile, const std::uint16_t* counts, std::size_t stride, std::size_t lane, LaneSums sums) {
  const std::uint16_t* pixel = tile.pixel.data();
  const std::uint32_t* weight = tile.weight.data();
  for (const Run run : tile.runs) {
    std::int64_t signal = 0;
    std::int64_t variance = 0;
#pragma GCC unroll 4
    for (std::size_t entry = run.first_entry; entry < std::size_t{run.first_entry} + run.length; ++entry) {
      const std::int64_t count = counts[pixel[entry] * stride];
      signal += count * weight[entry];
      if (with_variance) variance += (count - (sums.floor & (count != 0))) * squared_weight(weight[entry]);
    }
    sums.signal[run.accumulator * lanes + lane] += signal;
    if (with_variance) sums.variance[run.accumulator * lanes + lane] += variance;
  }
}

void sum_one(const Tile& tile, const TileCounts& counts, std::size_t lane, const LaneSums& sums) {
  if (sums.variance != nullptr) {
    sum_strided<true>(tile, counts.data(), 1, lane, sums);
  } else {
    sum_strided<false>(tile, counts.data(), 1, lane, sums);
  }
}

#if HWY_TARGET == HWY_SCALAR
void interleave_counts(const std::array<const TileCounts*, lanes>& frames, InterleavedCounts& interleaved) {
  for (std::size_t pixel = 0; pixel < tile_pixels; ++pixel) {
    for (std::size_t lane = 0; lane < lanes; ++lane) interleaved.counts[pixel * lanes + lane] = (*frames[lane])[pixel];
  }
}

template <bool with_variance>
void sum_interleaved(const Tile& tile, const std::uint16_t* counts, LaneSums sums) {
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    sum_strided<with_variance>(tile, counts + lane, lanes, lane, sums);
  }
}
#else
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<std::uint16_t> count_tag;
constexpr std::size_t count_lanes = hn::MaxLanes(count_tag);
constexpr hn::CappedTag<std::uint32_t, lanes> factor_tag;
constexpr hn::Rebind<std::uint16_t, decltype(factor_tag)> narrow_tag;
constexpr hn::Repartition<std::uint64_t, decltype(factor_tag)> product_tag;
constexpr std::size_t factor_lanes = hn::MaxLanes(factor_tag);

/// Products come as those of the even places and those of the odd ones. This order makes that the order of frames.
constexpr std::size_t frame_at(std::size_t place) {
  const std::size_t within = place % factor_lanes;
  return place - within + within % 2 * (factor_lanes / 2) + within / 2;
}

void interleave_counts(const std::array<const TileCounts*, lanes>& frames, InterleavedCounts& interleaved) {
  std::array<const std::uint16_t*, lanes> sources{};
  for (std::size_t place = 0; place < lanes; ++place) sources[place] = frames[frame_at(place)]->data();
  for (std::size_t pixel = 0; pixel < tile_pixels; pixel += count_lanes) {
    hn::Vec<decltype(count_tag)> rows[4][lanes];
#pragma GCC unroll 8
    for (std::size_t place = 0; place < lanes; ++place) rows[0][place] = hn::LoadU(count_tag, sources[place] + pixel);
#pragma GCC unroll 3
    for (std::size_t round = 0; round < 3; ++round) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < lanes / 2; ++row) {
        rows[round + 1][2 * row] = hn::InterleaveLower(count_tag, rows[round][row], rows[round][row + lanes / 2]);
        rows[round + 1][2 * row + 1] = hn::InterleaveUpper(count_tag, rows[round][row], rows[round][row + lanes / 2]);
      }
    }
    std::uint16_t* output = interleaved.counts.data() + pixel * lanes;
#pragma GCC unroll 4
    for (std::size_t row = 0; row < lanes; row += 2) {
      const auto first = rows[3][row];
      const auto second = rows[3][row + 1];
      if constexpr (count_lanes == 16) {
        hn::Store(hn::ConcatLowerLower(count_tag, second, first), count_tag, output + row * lanes);
        hn::Store(hn::ConcatUpperUpper(count_tag, second, first), count_tag, output + (row + 8) * lanes);
      } else {
        hn::Store(first, count_tag, output + row * lanes);
        hn::Store(second, count_tag, output + (row + 1) * lanes);
      }
    }
  }
}

struct Products {
  hn::Vec<decltype(product_tag)> even;
  hn::Vec<decltype(product_tag)> odd;

  HWY_INLINE void add(hn::Vec<decltype(factor_tag)> counts, hn::Vec<decltype(factor_tag)> weight) {
    even = hn::Add(even, hn::MulEven(counts, weight));
    odd = hn::Add(odd,
                  hn::MulEven(hn::BitCast(factor_tag, hn::ShiftRight<32>(hn::BitCast(product_tag, counts))), weight));
  }

  HWY_INLINE void add_to(std::int64_t* sums) const {
    auto* first = reinterpret_cast<std::uint64_t*>(sums);
    auto* second = first + factor_lanes / 2;
    hn::StoreU(hn::Add(hn::LoadU(product_tag, first), even), product_tag, first);
    hn::StoreU(hn::Add(hn::LoadU(product_tag, second), odd), product_tag, second);
  }
};

template <bool with_variance>
void sum_interleaved(const Tile& tile, const std::uint16_t* counts, LaneSums sums) {
  const std::uint16_t* pixel = tile.pixel.data();
  const std::uint32_t* weight = tile.weight.data();
  const auto floor = hn::Set(factor_tag, sums.floor);
  for (const Run run : tile.runs) {
    for (std::size_t lane = 0; lane < lanes; lane += factor_lanes) {
      Products signal{hn::Zero(product_tag), hn::Zero(product_tag)};
      Products variance = signal;
#pragma GCC unroll 4
      for (std::size_t entry = run.first_entry; entry < std::size_t{run.first_entry} + run.length; ++entry) {
        const auto values = hn::PromoteTo(factor_tag, hn::LoadU(narrow_tag, counts + pixel[entry] * lanes + lane));
        signal.add(values, hn::Set(factor_tag, weight[entry]));
        if (with_variance) {
          variance.add(hn::Sub(hn::Max(values, floor), floor), hn::Set(factor_tag, squared_weight(weight[entry])));
        }
      }
      signal.add_to(sums.signal + run.accumulator * lanes + lane);
      if (with_variance) variance.add_to(sums.variance + run.accumulator * lanes + lane);
    }
  }
}
#endif

void sum_all(const Tile& tile, const InterleavedCounts& interleaved, const LaneSums& sums) {
  if (sums.variance != nullptr) {
    sum_interleaved<true>(tile, interleaved.counts.data(), sums);
  } else {
    sum_interleaved<false>(tile, interleaved.counts.data(), sums);
  }
}

}  // namespace
}  // namespace ringstream::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringstream::cpu {

HWY_EXPORT(interleave_counts);
HWY_EXPORT(sum_all);
HWY_EXPORT(sum_one);

void interleave(const std::array<const TileCounts*, lanes>& frames, InterleavedCounts& interleaved) {
  HWY_DYNAMIC_DISPATCH(interleave_counts)(frames, interleaved);
}

void sum_lanes(const Tile& tile, const InterleavedCounts& interleaved, const LaneSums& sums) {
  HWY_DYNAMIC_DISPATCH(sum_all)(tile, interleaved, sums);
}

void sum_lane(const Tile& tile, const TileCounts& counts, std::size_t lane, const LaneSums& sums) {
  HWY_DYNAMIC_DISPATCH(sum_one)(tile, counts, lane, sums);
}

}  // namespace ringstream::cpu
#endif
