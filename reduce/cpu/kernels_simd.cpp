#include <bit>

#include "protocol/simd_targets.hpp"
#include "reduce/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu/kernels_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringstream::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<std::uint16_t> count_tag;
constexpr std::size_t count_lanes = hn::MaxLanes(count_tag);

template <typename Tag>
HWY_INLINE std::uint64_t bits_of(Tag tag, hn::Mask<Tag> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(tag, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}

HWY_INLINE std::uint16_t* append_indices(std::uint64_t bits, std::size_t first, std::uint16_t* list) {
  for (; bits != 0; bits &= bits - 1) *list++ = static_cast<std::uint16_t>(first + std::countr_zero(bits));
  return list;
}

template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const T* values) {
  if constexpr (sizeof(T) == sizeof(hn::TFromD<Tag>)) {
    return hn::LoadU(tag, values);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), values));
  }
}

/// Sums lanes that each count at most one for every vector of a tile.
template <typename Tag>
std::size_t lane_total(Tag tag, hn::Vec<Tag> vector) {
  hn::TFromD<Tag> values[hn::MaxLanes(Tag())];
  hn::StoreU(vector, tag, values);
  std::size_t total = 0;
  for (const auto value : values) total += value;
  return total;
}

template <typename T>
void screen_as(const std::byte* bytes, const std::uint8_t* mask, std::uint32_t largest, ScreenedTile& screened) {
  using Wide = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
  const hn::ScalableTag<Wide> tag;
  const auto* pixels = reinterpret_cast<const T*>(bytes);
  const auto zero = hn::Zero(tag);
  const auto limit = hn::Set(tag, static_cast<Wide>(std::min(largest, 0xffffU)));
  auto zeros = zero;
  std::uint16_t* exceptions = screened.exception_storage.data();
  for (std::size_t index = 0; index < tile_pixels; index += hn::Lanes(tag)) {
    const auto unmasked = hn::Eq(load_widened(tag, mask + index), zero);
    auto counts = hn::IfThenElseZero(unmasked, load_widened(tag, pixels + index));
    const auto plain = hn::Eq(hn::Min(counts, limit), counts);
    if (HWY_UNLIKELY(!hn::AllTrue(tag, plain))) {
      exceptions = append_indices(bits_of(tag, hn::Not(plain)), index, exceptions);
      counts = hn::IfThenElseZero(plain, counts);
    }
    zeros = hn::Sub(zeros, hn::VecFromMask(tag, hn::Eq(counts, zero)));
    const hn::Rebind<std::uint16_t, decltype(tag)> narrow;
    if constexpr (sizeof(T) == 4) {
      const auto as_signed = hn::BitCast(hn::RebindToSigned<decltype(tag)>(), counts);
      hn::Store(hn::DemoteTo(narrow, as_signed), narrow, screened.counts.data() + index);
    } else {
      hn::Store(counts, narrow, screened.counts.data() + index);
    }
  }
  screened.nonzero = tile_pixels - lane_total(tag, zeros);
  screened.exception_count = static_cast<std::size_t>(exceptions - screened.exception_storage.data());
}

void screen_any(const std::byte* pixels, const std::uint8_t* mask, const PixelRule& rule, ScreenedTile& screened) {
  const std::size_t size = size_of(rule.type());
  if (size == 1) screen_as<std::uint8_t>(pixels, mask, rule.largest_count(), screened);
  if (size == 2) screen_as<std::uint16_t>(pixels, mask, rule.largest_count(), screened);
  if (size == 4) screen_as<std::uint32_t>(pixels, mask, rule.largest_count(), screened);
}

std::size_t find_above(const TileCounts& counts, std::uint16_t threshold, std::uint16_t* list) {
  const auto limit = hn::Set(count_tag, threshold);
  std::uint16_t* end = list;
  for (std::size_t first = 0; first < tile_pixels; first += 64) {
    std::uint64_t within = 0;
#pragma GCC unroll 8
    for (std::size_t step = 0; step < 64; step += count_lanes) {
      const auto values = hn::LoadU(count_tag, counts.data() + first + step);
      within |= bits_of(count_tag, hn::Eq(hn::Min(values, limit), values)) << step;
    }
    end = append_indices(~within, first, end);
  }
  return static_cast<std::size_t>(end - list);
}

void total_counts(const TileCounts& counts, std::uint16_t threshold, CountTotals& totals) {
  const hn::ScalableTag<std::uint32_t> tag;
  const auto limit = hn::Set(tag, threshold);
  auto total = hn::Zero(tag);
  auto maximum = total;
  auto within = total;
  for (std::size_t index = 0; index < tile_pixels; index += hn::Lanes(tag)) {
    const auto values = load_widened(tag, counts.data() + index);
    total = hn::Add(total, values);
    maximum = hn::Max(maximum, values);
    within = hn::Sub(within, hn::VecFromMask(tag, hn::Eq(hn::Min(values, limit), values)));
  }
  totals.total += lane_total(tag, total);
  totals.maximum = std::max(totals.maximum, hn::GetLane(hn::MaxOfLanes(tag, maximum)));
  totals.above += tile_pixels - lane_total(tag, within);
}

template <bool with_variance>
void sum_strided(const Tile& tile, const std::uint16_t* counts, std::size_t stride, std::size_t lane, LaneSums sums) {
  const std::uint16_t* pixel = tile.pixel.data();
  const std::uint32_t* weight = tile.weight.data();
  for (const Run run : tile.runs) {
    std::int64_t signal = 0;
    std::int64_t variance = 0;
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
constexpr hn::CappedTag<std::uint32_t, lanes> factor_tag;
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
      for (std::size_t entry = run.first_entry; entry < std::size_t{run.first_entry} + run.length; ++entry) {
        const auto values = load_widened(factor_tag, counts + pixel[entry] * lanes + lane);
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

const char* target_name() { return HWY_TARGET == HWY_SCALAR ? "no vector instructions" : hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace ringstream::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringstream::cpu {

HWY_EXPORT(target_name);
HWY_EXPORT(screen_any);
HWY_EXPORT(find_above);
HWY_EXPORT(total_counts);
HWY_EXPORT(interleave_counts);
HWY_EXPORT(sum_all);
HWY_EXPORT(sum_one);

std::string_view vector_instructions() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

void screen_tile(const std::byte* pixels, const std::uint8_t* mask, const PixelRule& rule, ScreenedTile& screened) {
  HWY_DYNAMIC_DISPATCH(screen_any)(pixels, mask, rule, screened);
}

std::span<const std::uint16_t> list_above(const TileCounts& counts, std::uint16_t threshold, TileIndices& storage) {
  return {storage.data(), HWY_DYNAMIC_DISPATCH(find_above)(counts, threshold, storage.data())};
}

void add_totals(const TileCounts& counts, std::uint16_t threshold, CountTotals& totals) {
  HWY_DYNAMIC_DISPATCH(total_counts)(counts, threshold, totals);
}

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
