#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace ringstream::frames {

enum class Quantity : std::uint8_t { length, time, energy, angle, pixels };

/// The size of a NeXus unit in metres, seconds, electronvolts or radians, if it is one of that quantity.
std::optional<double> unit_size(Quantity quantity, std::string unit);

/// The size of the unit that a value of this magnitude must have if it states none. Nothing if several would fit.
using AssumedUnit = std::function<std::optional<double>(double magnitude)>;

AssumedUnit always_unit(double size);
/// Metres, millimetres or micrometres. Also fits a sensor's thickness.
std::optional<double> assumed_pixel_unit(double magnitude);
/// Metres or millimetres. Where both are possible, only a file that has its pixel size in metres tells.
AssumedUnit assumed_distance_unit(bool pixel_in_metres);
/// Metres or angstroms.
std::optional<double> assumed_wavelength_unit(double magnitude);
/// keV or eV.
std::optional<double> assumed_energy_unit(double magnitude);
/// Only zero needs no unit.
std::optional<double> assumed_angle_unit(double magnitude);

}  // namespace ringstream::frames
