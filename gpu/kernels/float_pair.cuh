#pragma once

// About 44 bits of precision from float32 instructions alone, since most cards run float64 at 1/32 or 1/64 of their
// rate. Code that is written for a `Number` runs on float, `FloatPair` and double alike.

#include <cmath>
#include <type_traits>

#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu {

/// Good to one unit in the last place.
__device__ inline float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// The sum of two floats, where `low` collects what rounding took from `high`. A long sum must be `tidied` every few
/// terms, so that `low` stays small.
struct FloatPair {
  float high = 0;
  float low = 0;

  __device__ explicit operator float() const { return high + low; }
  __device__ explicit operator double() const { return static_cast<double>(high) + static_cast<double>(low); }
};

__device__ inline FloatPair pair_of(double value) {
  const auto high = static_cast<float>(value);
  return {high, isfinite(high) ? static_cast<float>(value - high) : 0};
}

/// Knuth's two-sum.
__device__ inline FloatPair exact_sum(float left, float right) {
  const float sum = left + right;
  const float from_right = sum - left;
  return {sum, (left - (sum - from_right)) + (right - from_right)};
}

__device__ inline FloatPair operator+(FloatPair left, float right) {
  const FloatPair sum = exact_sum(left.high, right);
  return {sum.high, sum.low + left.low};
}

__device__ inline FloatPair operator+(FloatPair left, FloatPair right) {
  const FloatPair sum = exact_sum(left.high, right.high);
  return {sum.high, sum.low + (left.low + right.low)};
}

__device__ inline FloatPair operator-(FloatPair value) { return {-value.high, -value.low}; }

template <typename Term>
__device__ FloatPair& operator+=(FloatPair& sum, Term term) {
  return sum = sum + term;
}

__device__ inline FloatPair operator*(FloatPair left, float right) {
  const float high = left.high * right;
  return {high, fmaf(left.low, right, fmaf(left.high, right, -high))};
}

__device__ inline FloatPair operator*(FloatPair left, FloatPair right) {
  const FloatPair part = left * right.high;
  return {part.high, fmaf(left.high, right.low, part.low)};
}

/// Exact, unless the `Number` is float.
template <typename Number>
__device__ Number product(float left, float right) {
  if constexpr (std::is_same_v<Number, FloatPair>) {
    return {left * right, fmaf(left, right, -(left * right))};
  } else {
    return static_cast<Number>(left) * static_cast<Number>(right);
  }
}

template <typename Number>
__device__ Number multiply_add(Number left, Number right, Number term) {
  if constexpr (std::is_same_v<Number, float>) {
    return fmaf(left, right, term);
  } else {
    return left * right + term;
  }
}

// 0 over 0 is 0.
__device__ inline float ratio(float left, float right) { return left * reciprocal(right + 0x1p-126F); }
__device__ inline double ratio(double left, double right) { return left == 0 ? 0 : left / right; }
__device__ inline FloatPair ratio(FloatPair left, FloatPair right) {
  const float high = ratio(left.high, right.high);
  return {high, ratio(fmaf(-high, right.low, fmaf(-high, right.high, left.high) + left.low), right.high)};
}

__device__ inline float tidied(float value) { return value; }
__device__ inline double tidied(double value) { return value; }
__device__ inline FloatPair tidied(FloatPair value) {
  const float high = value.high + value.low;
  return {high, value.low - (high - value.high)};
}

/// Applies a shuffle to each part of a number.
template <typename Number, typename Shuffle>
__device__ Number shuffled(Number value, Shuffle shuffle) {
  if constexpr (std::is_same_v<Number, FloatPair>) {
    return {shuffle(value.high), shuffle(value.low)};
  } else {
    return shuffle(value);
  }
}

/// The same bits in every lane.
template <typename Number>
__device__ Number sum_of_lanes(Number value) {
#pragma unroll
  for (std::uint32_t distance = warp_lanes / 2; distance > 0; distance /= 2) {
    value += shuffled(value, [&](auto part) { return __shfl_xor_sync(all_lanes, part, distance); });
  }
  return tidied(value);
}

/// Returns `total` plus the parts of the lanes below this one, and adds all lanes' parts to `total`.
template <typename Number>
__device__ Number advance_total(Number& total, Number part) {
  const auto from_below = [](Number value, std::uint32_t distance) {
    return shuffled(value, [&](auto one) { return __shfl_up_sync(all_lanes, one, distance); });
  };
#pragma unroll
  for (std::uint32_t distance = 1; distance < warp_lanes; distance *= 2) {
    const Number below = from_below(part, distance);
    if (lane_index() >= distance) part += below;
  }
  const Number after = tidied(total + part);
  const Number below = from_below(after, 1);
  const Number before = lane_index() == 0 ? total : below;
  total = shuffled(after, [](auto one) { return __shfl_sync(all_lanes, one, warp_lanes - 1); });
  return before;
}

/// Pairs have no more range than floats. This tells whether they can hold the products of two sums whose terms' sizes
/// add up to `size`. Detectors' numbers are far from these limits; others are summed in float64.
__device__ inline bool suits_floats(float size) { return size == 0 || (size > 0x1p-32F && size < 0x1p60F); }

/// A sum of floats of any size.
class FloatSum {
 public:
  __device__ void operator+=(float term) {
    if (fabsf(term) < 0x1p90F) {
      usual_ += term;
    } else {
      huge_ += term * 0x1p-64F;
    }
  }

  __device__ void operator+=(const FloatSum& other) {
    usual_ += other.usual_;
    huge_ += other.huge_;
    tidy();
  }

  __device__ void tidy() {
    usual_ = tidied(usual_);
    huge_ = tidied(huge_);
  }

  __device__ FloatSum of_warp() const {
    FloatSum all;
    all.usual_ = sum_of_lanes(usual_);
    all.huge_ = sum_of_lanes(huge_);
    return all;
  }

  __device__ double value() const { return static_cast<double>(usual_) + static_cast<double>(huge_) * 0x1p64; }

 private:
  FloatPair usual_;
  /// Scaled down, so that it cannot overflow.
  FloatPair huge_;
};

}  // namespace ringstream::gpu
