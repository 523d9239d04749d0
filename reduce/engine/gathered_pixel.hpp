#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "reduce/engine/engine.hpp"
#include "reduce/engine/fixed_point.hpp"

namespace ringstream {

/// The C++ type of `gathered_type`.
template <typename From, DataType Type = gathered_type(data_type_of<From>())>
using Gathered = std::conditional_t<Type == data_type_of<From>(), From,
                                    std::conditional_t<Type == DataType::int32, std::int32_t, float>>;

/// One element as its `gathered_type`. The flags at the end of its own type's range stay flags.
template <typename To, typename From>
RINGSTREAM_HOST_DEVICE To gathered_pixel(From value) {
  if constexpr (std::is_integral_v<From> && !std::is_same_v<From, To>) {
    constexpr From least = std::numeric_limits<From>::min();
    constexpr From most = std::numeric_limits<From>::max();
    if constexpr (std::is_floating_point_v<To>) {
      if (std::is_signed_v<From> ? value == least : value >= most - 1) return NAN;
    } else {
      if (value == least) return INT32_MIN;
    }
  }
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  return static_cast<To>(value);
}

}  // namespace ringstream
