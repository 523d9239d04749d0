#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/data_type.hpp"
#include "reduce/engine/valid_values.hpp"

namespace ringstream::cpu {

/// The unit of decoding and summing. Eight frames' tiles fit a core's level 2 cache.
inline constexpr std::size_t tile_pixels = 8192;
/// How many frames share each load of a weight.
inline constexpr std::size_t lanes = 8;

constexpr std::size_t divide_up(std::size_t count, std::size_t unit) { return (count + unit - 1) / unit; }

/// `visit_type` for the types that `is_pixel_type`.
template <typename Visitor>
decltype(auto) visit_pixel_type(DataType type, Visitor&& visitor) {
  if (type == DataType::uint8) return visitor(std::uint8_t{});
  if (type == DataType::uint16) return visitor(std::uint16_t{});
  if (type == DataType::float32) return visitor(float{});
  // A negative int32 reads as above every limit.
  return visitor(std::uint32_t{});
}

/// The same, with an int32 as itself.
template <typename Visitor>
decltype(auto) visit_value_type(DataType type, Visitor&& visitor) {
  if (type == DataType::int32) return visitor(std::int32_t{});
  return visit_pixel_type(type, visitor);
}

/// Tells valid pixels from flagged ones.
class PixelRule {
 public:
  explicit PixelRule(const Batch& batch)
      : values_(valid_values(batch)),
        largest_count_(static_cast<std::uint32_t>(std::min<double>(values_.largest, ~0U))) {}

  [[nodiscard]] DataType type() const { return values_.type; }
  [[nodiscard]] const ValidValues& values() const { return values_; }
  [[nodiscard]] std::uint32_t largest_count() const { return largest_count_; }

  /// Only where the values `are_counts`.
  [[nodiscard]] bool valid_count(std::uint32_t count) const { return count <= largest_count_; }

  /// Reads a pixel of an integer type.
  [[nodiscard]] std::uint32_t count_at(const std::byte* pixels, std::size_t index) const {
    if (type() == DataType::uint8) return reinterpret_cast<const std::uint8_t*>(pixels)[index];
    if (type() == DataType::uint16) return reinterpret_cast<const std::uint16_t*>(pixels)[index];
    return reinterpret_cast<const std::uint32_t*>(pixels)[index];
  }

 private:
  ValidValues values_;
  std::uint32_t largest_count_;
};

}  // namespace ringstream::cpu
