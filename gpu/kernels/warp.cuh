#pragma once

#include <cstdint>

namespace ringstream::gpu {

inline constexpr std::uint32_t warp_lanes = 32;
inline constexpr std::uint32_t all_lanes = 0xffffffffU;

__device__ inline std::uint32_t lane_index() { return threadIdx.x % warp_lanes; }

/// Passed through a shuffle so that the compiler knows it to be the same in every lane.
__device__ inline std::uint32_t warp_index() { return __shfl_sync(all_lanes, threadIdx.x / warp_lanes, 0); }

template <typename T>
__device__ T warp_inclusive_sum(T value) {
  for (std::uint32_t distance = 1; distance < warp_lanes; distance *= 2) {
    const T below = __shfl_up_sync(all_lanes, value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}

/// Every lane gets the result, combined in a fixed order.
template <typename T, typename Combine>
__device__ T warp_reduce(T value, Combine combine) {
  for (std::uint32_t distance = warp_lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

template <typename T>
__device__ T warp_sum(T value) {
  return warp_reduce(value, [](T left, T right) { return left + right; });
}

template <typename T>
__device__ T warp_max(T value) {
  return warp_reduce(value, [](T left, T right) { return max(left, right); });
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
__device__ inline std::uint32_t warp_sum(std::uint32_t value) { return __reduce_add_sync(all_lanes, value); }
#endif

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

/// Without a branch, so that many can be under way at once.
__device__ inline void load_byte_if(bool condition, const std::uint8_t* address, std::uint32_t& value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global.u8 %0, [%2]; }"
               : "+r"(value)
               : "r"(static_cast<std::uint32_t>(condition)), "l"(__cvta_generic_to_global(address)));
}

/// One predicated instruction, where the compiler would branch around an `atomicAdd`.
__device__ inline void add_if(bool condition, std::int64_t* sum, std::uint64_t value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p red.global.add.u64 [%1], %2; }"
               :
               : "r"(static_cast<std::uint32_t>(condition)), "l"(__cvta_generic_to_global(sum)), "l"(value));
}

__device__ inline void add_unless_zero(std::int64_t* sum, std::uint64_t value) { add_if(value != 0, sum, value); }

}  // namespace ringstream::gpu
