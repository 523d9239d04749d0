#include <bit>

#include "protocol/simd_targets.hpp"
#include "reduce/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu/screen_simd.cpp"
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

/// Lists the set bits of a word for 64 pixels. It writes four at a time, some in vain, since a branch on each bit could
/// not be foreseen. The list is never ahead of the pixels, so it has the room.
HWY_INLINE std::uint16_t* append_indices(std::uint64_t bits, std::size_t first, std::uint16_t* list) {
  std::uint16_t* const end = list + std::popcount(bits);
  do {
#pragma GCC unroll 4
    for (int step = 0; step < 4; ++step, bits &= bits - 1) {
      // Without the top bit the compiler would branch on zero.
      *list++ = static_cast<std::uint16_t>(first + std::countr_zero(bits | std::uint64_t{1} << 63U));
    }
  } while (bits != 0);
  return end;
}

template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const T* values) {
  if constexpr (sizeof(T) == sizeof(hn::TFromD<Tag>)) {
    return hn::LoadU(tag, values);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), values));
  }
}

template <typename Tag>
std::size_t lane_total(Tag tag, hn::Vec<Tag> vector) {
  hn::TFromD<Tag> values[hn::MaxLanes(Tag())];
  hn::StoreU(vector, tag, values);
  std::size_t total = 0;
  for (const auto value : values) total += value;
  return total;
}

template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_unmasked(Tag tag, const T* pixels, const std::uint8_t* mask) {
  return hn::IfThenElseZero(hn::Eq(load_widened(tag, mask), hn::Zero(tag)), load_widened(tag, pixels));
}

template <typename Tag>
HWY_INLINE hn::Mask<Tag> at_most(Tag /*tag*/, hn::Vec<Tag> values, hn::Vec<Tag> limit) {
  return hn::Eq(hn::Min(values, limit), values);
}

template <typename Tag>
HWY_INLINE void store_narrowed(Tag /*tag*/, hn::Vec<Tag> counts, std::uint16_t* output) {
  const hn::Rebind<std::uint16_t, Tag> narrow;
  if constexpr (sizeof(hn::TFromD<Tag>) == 4) {
    hn::Store(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<Tag>(), counts)), narrow, output);
  } else {
    hn::Store(counts, narrow, output);
  }
}

/// Takes the exceptions out of 64 pixels that were stored already.
template <typename Tag, typename T>
HWY_NOINLINE void take_exceptions(const T* pixels, const std::uint8_t* mask, std::size_t first, hn::TFromD<Tag> largest,
                                  ScreenedTile& screened) {
  const Tag tag;
  std::uint64_t bits = 0;
  for (std::size_t index = first; index < first + 64; index += hn::Lanes(tag)) {
    const auto counts = load_unmasked(tag, pixels + index, mask + index);
    const auto plain = at_most(tag, counts, hn::Set(tag, largest));
    bits |= bits_of(tag, hn::Not(plain)) << (index - first);
    store_narrowed(tag, hn::IfThenElseZero(plain, counts), screened.counts.data() + index);
  }
  append_indices(bits, first, screened.exception_storage.data() + screened.exception_count);
  screened.exception_count += std::popcount(bits);
}

/// Larger counts become 0xffff.
template <typename T>
HWY_INLINE hn::Vec<decltype(count_tag)> load_clipped(const T* pixels) {
  if constexpr (sizeof(T) <= 2) {
    return load_widened(count_tag, pixels);
  } else {
    const hn::ScalableTag<std::uint32_t> tag;
    const auto clipped = [&](const T* from) HWY_ATTR { return hn::Min(hn::LoadU(tag, from), hn::Set(tag, 0xffff)); };
#if HWY_TARGET == HWY_SCALAR
    return hn::DemoteTo(count_tag, hn::BitCast(hn::ScalableTag<std::int32_t>(), clipped(pixels)));
#else
    return hn::ConcatEven(count_tag, hn::BitCast(count_tag, clipped(pixels + count_lanes / 2)),
                          hn::BitCast(count_tag, clipped(pixels)));
#endif
  }
}

template <typename T>
void screen_as(const std::byte* bytes, const std::uint8_t* mask, std::uint32_t largest_count, ScreenedTile& screened) {
  using Wide = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
  const auto* pixels = reinterpret_cast<const T*>(bytes);
  const auto largest = static_cast<Wide>(std::min(largest_count, 0xffffU));
  const auto surely_plain = hn::Set(count_tag, static_cast<std::uint16_t>(std::min(largest_count, 0xfffeU)));
  const auto zero = hn::Zero(count_tag);
  auto nonzero = zero;
  screened.exception_count = 0;
  for (std::size_t first = 0; first < tile_pixels; first += 64) {
    auto greatest = zero;
#pragma GCC unroll 4
    for (std::size_t step = 0; step < 64; step += count_lanes) {
      const auto is_unmasked = hn::Eq(load_widened(count_tag, mask + first + step), zero);
      const auto counts = hn::IfThenElseZero(is_unmasked, load_clipped(pixels + first + step));
      greatest = hn::Max(greatest, counts);
      nonzero = hn::Add(nonzero, hn::Min(counts, hn::Set(count_tag, 1)));
      hn::Store(counts, count_tag, screened.counts.data() + first + step);
    }
    if (HWY_UNLIKELY(!hn::AllTrue(count_tag, at_most(count_tag, greatest, surely_plain)))) {
      take_exceptions<hn::ScalableTag<Wide>>(pixels, mask, first, largest, screened);
    }
  }
  screened.nonzero = lane_total(count_tag, nonzero) - screened.exception_count;
}

void screen_any(const std::byte* pixels, const std::uint8_t* mask, const PixelRule& rule, ScreenedTile& screened) {
  const std::size_t size = size_of(rule.type());
  if (size == 1) screen_as<std::uint8_t>(pixels, mask, rule.largest_count(), screened);
  if (size == 2) screen_as<std::uint16_t>(pixels, mask, rule.largest_count(), screened);
  if (size == 4) screen_as<std::uint32_t>(pixels, mask, rule.largest_count(), screened);
}

/// A bit for each of two vectors' counts.
HWY_INLINE std::uint64_t bits_at_most(const std::uint16_t* counts, hn::Vec<decltype(count_tag)> limit) {
  const auto first = at_most(count_tag, hn::LoadU(count_tag, counts), limit);
  const auto second = at_most(count_tag, hn::LoadU(count_tag, counts + count_lanes), limit);
#if HWY_TARGET == HWY_SCALAR
  return bits_of(count_tag, first) | bits_of(count_tag, second) << 1U;
#else
  // The bits of 16-bit lanes would take `pext`, which older AMD processors emulate very slowly.
  const hn::ScalableTag<std::uint8_t> tag;
  const auto bytes = hn::ConcatEven(tag, hn::BitCast(tag, hn::VecFromMask(count_tag, second)),
                                    hn::BitCast(tag, hn::VecFromMask(count_tag, first)));
  return bits_of(tag, hn::MaskFromVec(bytes));
#endif
}

std::size_t find_above(const TileCounts& counts, std::uint16_t threshold, std::uint16_t* list) {
  const auto limit = hn::Set(count_tag, threshold);
  // Words without a pixel are passed over first, with no branch.
  std::array<std::uint64_t, tile_pixels / 64> words;
  std::array<std::size_t, tile_pixels / 64> firsts;
  std::size_t count = 0;
  for (std::size_t first = 0; first < tile_pixels; first += 64) {
    std::uint64_t within = 0;
#pragma GCC unroll 4
    for (std::size_t step = 0; step < 64; step += 2 * count_lanes) {
      within |= bits_at_most(counts.data() + first + step, limit) << step;
    }
    words[count] = ~within;
    firsts[count] = first;
    count += ~within != 0 ? 1 : 0;
  }
  std::uint16_t* end = list;
  for (std::size_t word = 0; word < count; ++word) end = append_indices(words[word], firsts[word], end);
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
    within = hn::Sub(within, hn::VecFromMask(tag, at_most(tag, values, limit)));
  }
  totals.total += lane_total(tag, total);
  totals.maximum = std::max(totals.maximum, hn::GetLane(hn::MaxOfLanes(tag, maximum)));
  totals.above += tile_pixels - lane_total(tag, within);
}

const char* target_name() {
  return (HWY_TARGET & (HWY_SCALAR | HWY_EMU128)) != 0 ? "no vector instructions" : hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace ringstream::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringstream::cpu {

HWY_EXPORT(target_name);
HWY_EXPORT(screen_any);
HWY_EXPORT(find_above);
HWY_EXPORT(total_counts);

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

}  // namespace ringstream::cpu
#endif
