#pragma once

#include "gpu/kernels/dense.hpp"

namespace ringstream::gpu {

/// An unsigned integer that rises with the float whose bits are given.
__device__ inline std::uint32_t rank_of_float(std::uint32_t bits) {
  return bits ^ (static_cast<std::uint32_t>(static_cast<std::int32_t>(bits) >> 31) | 1U << 31U);
}

/// One frame of plain pixels. The type is a run-time choice, unless a kernel passes a constant for it.
class PlainFrame {
 public:
  __device__ PlainFrame(const PlainFrames& plain, std::uint32_t frame) : PlainFrame(plain, frame, plain.valid.type) {}
  __device__ PlainFrame(const PlainFrames& plain, std::uint32_t frame, DataType type)
      : plain_(plain), pixels_(plain.frames.plain_frame(frame)), type_(type) {}

  /// Widened to 32 bits, with the sign if it has one.
  __device__ std::uint32_t bits_at(std::uint32_t pixel) const {
    if (type_ == DataType::uint8) return __ldg(pixels_ + pixel);
    if (type_ == DataType::uint16) return __ldg(reinterpret_cast<const std::uint16_t*>(pixels_) + pixel);
    if (type_ == DataType::int16) return __ldg(reinterpret_cast<const std::int16_t*>(pixels_) + pixel);
    return __ldg(reinterpret_cast<const std::uint32_t*>(pixels_) + pixel);
  }

  __device__ std::uint32_t rank_of(std::uint32_t bits) const {
    if (type_ == DataType::float32) return rank_of_float(bits);
    return is_signed() ? bits ^ 1U << 31U : bits;
  }

  __device__ std::int64_t integer_of(std::uint32_t bits) const {
    return is_signed() ? std::int64_t{static_cast<std::int32_t>(bits)} : std::int64_t{bits};
  }

  /// Integers beyond 2^24 are rounded.
  __device__ float float_of(std::uint32_t bits) const {
    if (type_ == DataType::float32) return __uint_as_float(bits);
    return is_signed() ? static_cast<float>(static_cast<std::int32_t>(bits)) : static_cast<float>(bits);
  }

  // These three follow `ValidValues`.

  __device__ bool is_valid(std::uint32_t bits) const {
    bool valid = rank_of(bits) >= plain_.ranked.least && rank_of(bits) <= plain_.ranked.greatest;
    if (type_ != DataType::float32) return valid;
    for (const float marker : plain_.ranked.markers) valid &= __uint_as_float(bits) != marker;
    return valid;
  }

  __device__ bool is_unexplained(std::uint32_t bits) const {
    if (type_ == DataType::float32) return __uint_as_float(bits) < -2 && __uint_as_float(bits) != -0x1p31F;
    return integer_of(bits) < -2 && integer_of(bits) != (type_ == DataType::int16 ? INT16_MIN : INT32_MIN);
  }

  __device__ bool is_flag(std::uint32_t bits) const {
    return !is_valid(bits) && !(plain_.valid.refuses_negatives && is_unexplained(bits));
  }

  __device__ bool unmasked(std::uint32_t pixel) const {
    return (__ldg(plain_.unmasked + pixel / 32) >> (pixel % 32) & 1U) != 0;
  }

 private:
  __device__ bool is_signed() const { return type_ == DataType::int16 || type_ == DataType::int32; }

  const PlainFrames& plain_;
  const std::uint8_t* pixels_;
  DataType type_;
};

}  // namespace ringstream::gpu
