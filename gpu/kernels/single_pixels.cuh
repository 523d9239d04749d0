#pragma once

// Adds single pixels to their bins, a lane each: flagged ones, counts beyond 16 bits, and all that a sparse tile has.

#include "gpu/kernels/sparse_product.cuh"

namespace ringstream::gpu {

/// Takes a flagged pixel's shares out of the static sums.
__device__ inline void take_back(const FusedWork& work, std::size_t index, PixelEntry entry, std::uint32_t pixel) {
  const std::uint32_t accumulator = entry.accumulator & PixelEntry::accumulator_mask;
  const DeviceMatrix* matrix = work.matrices + work.matrix_count - 1;
  while (matrix->accumulator_base > accumulator) --matrix;
  const Accumulator& fixed = matrix->accumulators[accumulator - matrix->accumulator_base];
  RareSums& rare = work.sums.rare[index];
  work.sums.has_rare[index] = 1;
  const float normalization = matrix->normalization != nullptr ? matrix->normalization[pixel] : 1.0F;
  add_unless_zero(&rare.lost_normalization, share_of(entry.weight, normalization, fixed.normalization_scale));
  if (matrix->dark != nullptr)
    add_unless_zero(&rare.lost_dark, share_of(entry.weight, matrix->dark[pixel], fixed.dark_scale));
  add_if((entry.accumulator & PixelEntry::poisson) != 0, &rare.lost_floor, squared_weight(entry.weight));
}

/// `count` is not 0.
template <std::uint32_t Bits>
__device__ void add_count(const DeviceSums& sums, std::size_t index, PixelEntry entry, std::uint32_t count) {
  std::uint32_t factor = (entry.accumulator & PixelEntry::counting) != 0 ? count : 0;
  if ((entry.accumulator & PixelEntry::poisson) != 0) factor = count - 1;
  const std::uint64_t square = squared_weight(entry.weight);
  add_unless_zero(sums.signal + index, std::uint64_t{entry.weight} * (count & 0xffffU));
  add_unless_zero(sums.variance + index, square * (factor & 0xffffU));
  if (Bits < 32 || count <= 0xffffU) return;
  sums.has_rare[index] = 1;
  add_unless_zero(&sums.rare[index].signal_high, std::uint64_t{entry.weight} * (count >> 16U));
  add_unless_zero(&sums.rare[index].variance_high, square * (factor >> 16U));
  if ((entry.accumulator & PixelEntry::extrema) != 0) note_extrema(sums, index, count, count);
}

/// The same for a signed count. Its low half has a sign too, so that a small one has no high half.
template <std::uint32_t Bits>
__device__ void add_signed_count(const DeviceSums& sums, std::size_t index, PixelEntry entry, std::int32_t count) {
  std::int32_t factor = (entry.accumulator & PixelEntry::counting) != 0 ? count : 0;
  if ((entry.accumulator & PixelEntry::poisson) != 0) factor = max(count, 1) - 1;
  const auto low = [](std::int32_t whole) { return std::int64_t{static_cast<std::int16_t>(whole)}; };
  const auto high = [&](std::int32_t whole) { return (whole - low(whole)) >> 16; };
  const std::int64_t square = squared_weight(entry.weight);
  add_unless_zero(sums.signal + index, entry.weight * low(count));
  add_unless_zero(sums.variance + index, square * low(factor));
  if (Bits < 32 || high(count) == 0) return;
  sums.has_rare[index] = 1;
  add_unless_zero(&sums.rare[index].signal_high, entry.weight * high(count));
  add_unless_zero(&sums.rare[index].variance_high, square * high(factor));
  const std::uint32_t extreme = above_lowest<Bits, true>(count);
  if ((entry.accumulator & PixelEntry::extrema) != 0) note_extrema(sums, index, extreme, extreme);
}

template <std::uint32_t Bits, bool Signed>
__device__ void add_pixel(const FusedWork& work, std::uint32_t frame, std::uint32_t pixel, std::uint32_t bits) {
  const std::uint32_t biased = Signed ? bits ^ sign_bias(Bits) : bits;
  const bool flagged = biased > work.largest_valid.count || (Signed && biased <= work.below_smallest.count);
  const std::size_t first_sum = work.sums.index(frame, 0);
  const std::uint32_t end = __ldg(work.first_entry + pixel + 1);
#pragma unroll 1
  for (std::uint32_t number = __ldg(work.first_entry + pixel); number < end; ++number) {
    const uint2 words = __ldg(reinterpret_cast<const uint2*>(work.entries + number));
    const PixelEntry entry{words.x, words.y};
    const std::size_t index = first_sum + (entry.accumulator & PixelEntry::accumulator_mask) * quad_frames;
    if (flagged) {
      take_back(work, index, entry, pixel);
    } else if constexpr (Signed) {
      add_signed_count<Bits>(work.sums, index, entry, static_cast<std::int32_t>(biased - sign_bias(Bits)));
    } else {
      add_count<Bits>(work.sums, index, entry, bits);
    }
  }
}

/// The first lane whose `inclusive` sum exceeds `rank`.
__device__ inline std::uint32_t lane_holding(std::uint32_t rank, std::uint32_t inclusive) {
  std::uint32_t lane = 0;
  for (std::uint32_t step = warp_lanes / 2; step > 0; step /= 2) {
    if (__shfl_sync(all_lanes, inclusive, lane + step - 1) <= rank) lane += step;
  }
  return lane;
}

/// Sparse tiles seldom have counts beyond these.
inline constexpr std::uint32_t faint_planes = 3;

/// Of the pixels of a tile that are added one by one.
struct Choice {
  /// How many are in this lane's `LaneColumns`.
  std::uint32_t own;
  /// Whether they are all that are not zero.
  bool sparse;
  /// Whether they all lie within the `faint_planes`.
  bool faint;
};

/// `chosen` has a word for each column. The pixels are dealt out anew, so that all lanes work however unevenly they
/// lie.
template <std::uint32_t Bits, bool Signed>
__device__ void add_single_pixels(const FusedWork& work, std::uint32_t frame, std::uint32_t number,
                                  const std::uint8_t* planes, const std::uint32_t* chosen, Choice choice) {
  const std::uint32_t inclusive = warp_inclusive_sum(choice.own);
  const std::uint32_t total = __shfl_sync(all_lanes, inclusive, warp_lanes - 1);
#pragma unroll 1
  for (std::uint32_t first = 0; first < total; first += warp_lanes) {
    std::uint32_t rank = first + lane_index();
    const std::uint32_t holder = lane_holding(rank, inclusive);
    const std::uint32_t before = __shfl_sync(all_lanes, inclusive - choice.own, holder);
    if (rank >= total) continue;
    std::uint32_t column = holder * (TileLayout{Bits}.columns() / warp_lanes);
    for (rank -= before; rank >= __popc(chosen[column]); ++column) rank -= __popc(chosen[column]);
    std::uint32_t word = chosen[column];
    for (; rank > 0; --rank) word &= word - 1;
    const std::uint32_t bit = __ffs(word) - 1;
    add_pixel<Bits, Signed>(work, frame, number * TileLayout{Bits}.pixels() + 32 * column + bit,
                            choice.faint ? count_in_planes<Bits, faint_planes>(planes, column, bit)
                                         : count_in_planes<Bits>(planes, column, bit));
  }
}

}  // namespace ringstream::gpu
