#pragma once

// Arithmetic on one column of a tile: a word of each bit plane, which is 32 pixels side by side.

#include "gpu/kernels/fused.hpp"
#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu {

// Both are one instruction, which the compiler does not always find.

__device__ inline std::uint32_t select_bits(std::uint32_t mask, std::uint32_t where_set, std::uint32_t elsewhere) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(result) : "r"(where_set), "r"(elsewhere), "r"(mask));
  return result;
}

__device__ inline std::uint32_t majority(std::uint32_t first, std::uint32_t second, std::uint32_t third) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe8;" : "=r"(result) : "r"(first), "r"(second), "r"(third));
  return result;
}

/// Transposes the four 8 × 8 bit matrices that lie side by side in eight words.
__device__ inline void transpose_bytes(std::uint32_t* words) {
#pragma unroll
  for (std::uint32_t distance = 4; distance > 0; distance /= 2) {
    const std::uint32_t keep = 0xffffffffU / ((1U << distance) + 1);
#pragma unroll
    for (std::uint32_t row = 0; row < 8; ++row) {
      if ((row & distance) != 0) continue;
      const std::uint32_t upper = words[row];
      words[row] = select_bits(keep, upper, words[row + distance] << distance);
      words[row + distance] = select_bits(keep, upper >> distance, words[row + distance]);
    }
  }
}

/// Transposes the Rows × Rows bit matrices that lie side by side in `words`. It is its own inverse.
template <std::uint32_t Rows>
__device__ void transpose_bits(std::uint32_t* words, bool second_byte_is_zero = false) {
  transpose_bytes(words);
  if constexpr (Rows == 16) {
    if (!second_byte_is_zero) transpose_bytes(words + 8);
#pragma unroll
    for (std::uint32_t row = 0; row < 8; ++row) {
      const std::uint32_t upper = words[row];
      words[row] = __byte_perm(upper, words[row + 8], 0x6240);
      words[row + 8] = __byte_perm(upper, words[row + 8], 0x7351);
    }
  }
}

/// The lowest `Planes` planes of a column.
template <std::uint32_t Bits, std::uint32_t Planes = Bits>
struct Column {
  std::uint32_t planes[Planes];

  __device__ Column(const std::uint8_t* tile, std::uint32_t column) {
    const auto* words = reinterpret_cast<const std::uint32_t*>(tile) + column;
#pragma unroll
    for (std::uint32_t bit = 0; bit < Planes; ++bit) planes[bit] = words[bit * TileLayout{Bits}.columns()];
  }

  /// A bit for each pixel that is above the threshold. One instruction a plane compares all 32.
  __device__ std::uint32_t above(const Threshold& threshold) const {
    std::uint32_t greater = threshold.if_equal;
#pragma unroll
    for (std::uint32_t bit = 0; bit < Planes; ++bit) greater = majority(greater, planes[bit], threshold.inverse[bit]);
    return greater;
  }

  /// The same pixels with the `sign_bias`, if they are signed.
  template <bool Signed>
  __device__ Column biased() const {
    Column result = *this;
    if constexpr (Signed) result.planes[Planes - 1] = ~planes[Planes - 1];
    return result;
  }

  __device__ void keep_only(std::uint32_t pixels) {
#pragma unroll
    for (std::uint32_t& plane : planes) plane &= pixels;
  }

  /// A bit for each pixel that has a bit set in these planes.
  __device__ std::uint32_t any_of(std::uint32_t first, std::uint32_t end) const {
    std::uint32_t any = 0;
#pragma unroll
    for (std::uint32_t bit = first; bit < min(end, Planes); ++bit) any |= planes[bit];
    return any;
  }

  /// A bit for each pixel that has every bit set in these planes.
  __device__ std::uint32_t all_of(std::uint32_t first, std::uint32_t end) const {
    std::uint32_t all = ~0U;
#pragma unroll
    for (std::uint32_t bit = first; bit < end; ++bit) all &= planes[bit];
    return all;
  }

  __device__ std::uint64_t total(std::uint32_t pixels) const {
    std::uint64_t sum = 0;
#pragma unroll
    for (std::uint32_t bit = 0; bit < Planes; ++bit) sum += std::uint64_t(__popc(planes[bit] & pixels)) << bit;
    return sum;
  }

  __device__ std::uint32_t maximum(std::uint32_t pixels) const {
    std::uint32_t largest = 0;
#pragma unroll
    for (std::uint32_t bit = Planes; bit-- > 0;) {
      if ((pixels & planes[bit]) == 0) continue;
      pixels &= planes[bit];
      largest |= 1U << bit;
    }
    return largest;
  }

  /// Writes the pixels where `TileLayout` says. The whole warp must call it, with 32 neighbouring columns.
  __device__ void store_as_pixels(std::uint8_t* tile, std::uint32_t column) {
    constexpr TileLayout layout{Bits};
    transpose_bits<layout.rows()>(planes, any_of(8, 16) == 0);
    if constexpr (Planes == 32) transpose_bits<16>(planes + 16, any_of(24, 32) == 0);
    __syncwarp();
    auto* words = reinterpret_cast<std::uint32_t*>(tile);
#pragma unroll
    for (std::uint32_t row = 0; row < Planes; ++row) words[layout.word_of(row, column)] = planes[row];
  }
};

/// A word for each of a lane's neighbouring columns, which one instruction loads.
template <std::uint32_t Bits>
struct alignas(Bits == 32 ? 8 : 16) LaneColumns {
  static constexpr std::uint32_t count = TileLayout{Bits}.columns() / warp_lanes;
  std::uint32_t words[count];

  /// A bit for each pixel that has a bit set in these planes.
  __device__ static LaneColumns any_of(const std::uint8_t* tile, std::uint32_t first, std::uint32_t end) {
    LaneColumns any{};
#pragma unroll
    for (std::uint32_t bit = first; bit < end; ++bit) {
      const LaneColumns plane = reinterpret_cast<const LaneColumns*>(tile)[bit * warp_lanes + lane_index()];
#pragma unroll
      for (std::uint32_t index = 0; index < count; ++index) any.words[index] |= plane.words[index];
    }
    return any;
  }

  [[nodiscard]] __device__ std::uint32_t bits_set() const {
    std::uint32_t total = 0;
#pragma unroll
    for (const std::uint32_t word : words) total += __popc(word);
    return total;
  }
};

/// One pixel of a tile that is still in planes, and has no bit beyond the lowest `Planes`.
template <std::uint32_t Bits, std::uint32_t Planes = Bits>
__device__ std::uint32_t count_in_planes(const std::uint8_t* tile, std::uint32_t column, std::uint32_t bit) {
  std::uint32_t count = 0;
  for (const std::uint32_t plane : Column<Bits, Planes>(tile, column).planes)
    count = __funnelshift_r(count, plane >> bit, 1);
  return count >> (32 - Planes);
}

/// A stored pixel's low 16 bits.
template <std::uint32_t Bits>
__device__ std::uint32_t low_half_at(const std::uint8_t* tile, std::uint32_t address) {
  return Bits == 8 ? tile[address] : *reinterpret_cast<const std::uint16_t*>(tile + address);
}

/// The same, as the count that it is.
template <std::uint32_t Bits, bool Signed>
__device__ auto short_count_at(const std::uint8_t* tile, std::uint32_t address) {
  if constexpr (Signed) {
    return std::int32_t{*reinterpret_cast<const std::int16_t*>(tile + address)};
  } else {
    return low_half_at<Bits>(tile, address);
  }
}

template <std::uint32_t Bits>
__device__ std::uint32_t pixel_at(const std::uint8_t* tile, std::uint32_t address) {
  const std::uint32_t low = low_half_at<Bits>(tile, address);
  return Bits == 32 ? low | low_half_at<Bits>(tile, address + TileLayout::high_offset) << 16U : low;
}

}  // namespace ringstream::gpu
