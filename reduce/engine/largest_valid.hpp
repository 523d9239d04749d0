#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "core/data_type.hpp"

namespace ringstream {

/// The largest value of a pixel that is not flagged.
inline double largest_valid(DataType type, std::optional<std::uint32_t> saturation) {
  const double of_type = visit_type(type, []<typename T>(T /*zero*/) {
    return static_cast<double>(std::numeric_limits<T>::max()) - (std::is_unsigned_v<T> ? 1 : 0);
  });
  return saturation ? std::min<double>(of_type, *saturation) : of_type;
}

}  // namespace ringstream
