#pragma once

#include <cmath>
#include <type_traits>

#include "reduce/engine/engine.hpp"
#include "reduce/engine/fixed_point.hpp"

namespace ringstream {

/// The C++ type of `gathered_type`.
template <typename From, DataType Type = gathered_type(data_type_of<From>())>
using Gathered = std::conditional_t<Type == data_type_of<From>(), From,
                                    std::conditional_t<Type == DataType::int32, std::int32_t, float>>;

/// One element as its `gathered_type`. As a plain float, a flagged integer would pass for a count.
template <typename To, typename From>
RINGSTREAM_HOST_DEVICE To gathered_pixel(From value) {
  if constexpr (std::is_integral_v<From> && std::is_floating_point_v<To>) {
    if constexpr (std::is_signed_v<From>) {
      if (value < 0) return NAN;
    } else {
      if (value == ~From{}) return NAN;
    }
  }
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  return static_cast<To>(value);
}

}  // namespace ringstream
