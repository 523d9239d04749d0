#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "reduce/engine/engine.hpp"
#include "reduce/engine/fixed_point.hpp"

namespace ringstream {

/// Tells a batch's valid pixels from its flagged ones, on either engine.
struct ValidValues {
  DataType type = DataType::uint16;
  /// Both are valid, and finite.
  double smallest = 0;
  double largest = 0;
  /// Flags that lie between them.
  std::array<float, 5> markers{};
  std::uint32_t marker_count = 0;
  /// Whether a frame has a fault if it holds an unmasked pixel that `is_unexplained`.
  bool refuses_negatives = false;

  /// Whether they are the integers from 0 up, which the engines sum in fixed point without a dense frame.
  [[nodiscard]] bool are_counts() const { return type != DataType::float32 && smallest == 0; }
  /// The type that a plan must be prepared for.
  [[nodiscard]] DataType summed_as() const { return are_counts() ? type : DataType::float32; }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool contains(double value) const {
    bool valid = value >= smallest && value <= largest;
    for (std::uint32_t index = 0; index < marker_count; ++index) valid &= value != markers[index];
    return valid;
  }

  /// Negative, and none of the usual flags: -1, -2 and the least int32.
  [[nodiscard]] static RINGSTREAM_HOST_DEVICE bool is_unexplained(double value) {
    return value < -2 && value != INT32_MIN;
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool is_flag(double value) const {
    return !contains(value) && !(refuses_negatives && is_unexplained(value));
  }
};

/// Makes a pixel one that every rule flags.
inline RINGSTREAM_HOST_DEVICE void set_flag(void* pixels, std::size_t index, DataType type) {
  if (type == DataType::uint8) static_cast<std::uint8_t*>(pixels)[index] = UINT8_MAX;
  if (type == DataType::uint16) static_cast<std::uint16_t*>(pixels)[index] = UINT16_MAX;
  if (type == DataType::uint32) static_cast<std::uint32_t*>(pixels)[index] = UINT32_MAX;
  if (type == DataType::int32) static_cast<std::int32_t*>(pixels)[index] = INT32_MIN;
  if (type == DataType::float32) static_cast<float*>(pixels)[index] = NAN;
}

ValidValues valid_values(const Batch& batch);

}  // namespace ringstream
