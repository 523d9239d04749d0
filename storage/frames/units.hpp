#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ringstream::frames {

enum class Quantity : std::uint8_t { length, time, energy };

/// The size of a NeXus unit in metres, seconds or electronvolts, if it is one of that quantity.
std::optional<double> unit_size(Quantity quantity, std::string unit);

}  // namespace ringstream::frames
