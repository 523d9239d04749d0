#include "storage/frames/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <numbers>
#include <string_view>

namespace ringstream::frames {
namespace {

struct KnownUnit {
  Quantity quantity;
  double size;
  std::array<std::string_view, 6> names;
};

constexpr std::array<KnownUnit, 17> known_units{{
    {Quantity::length, 1, {"m", "meter", "metre"}},
    {Quantity::length, 1e-2, {"cm", "centimeter", "centimetre"}},
    {Quantity::length, 1e-3, {"mm", "millimeter", "millimetre"}},
    {Quantity::length, 1e-6, {"um", "\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"}},
    {Quantity::length, 1e-9, {"nm", "nanometer", "nanometre"}},
    {Quantity::length, 1e-10, {"a", "\u00c5", "\u212b", "ang", "angstrom", "angstroem"}},
    {Quantity::length, 1e-12, {"pm"}},
    {Quantity::time, 1, {"s", "sec", "second"}},
    {Quantity::time, 1e-3, {"ms", "millisecond"}},
    {Quantity::time, 1e-6, {"us", "\u00b5s", "\u03bcs", "microsecond"}},
    {Quantity::time, 1e-9, {"ns", "nanosecond"}},
    {Quantity::energy, 1, {"ev"}},
    {Quantity::energy, 1e3, {"kev"}},
    {Quantity::angle, 1, {"rad", "radian"}},
    {Quantity::angle, 1e-3, {"mrad", "milliradian"}},
    {Quantity::angle, std::numbers::pi / 180, {"deg", "degree", "\u00b0"}},
    {Quantity::pixels, 1, {"px", "pix", "pixel"}},
}};

}  // namespace

std::optional<double> unit_size(Quantity quantity, std::string unit) {
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit.size() > 3 && unit.back() == 's') unit.pop_back();
  for (const auto& [its_quantity, size, names] : known_units) {
    if (its_quantity == quantity && !unit.empty() && std::find(names.begin(), names.end(), unit) != names.end())
      return size;
  }
  return std::nullopt;
}

AssumedUnit always_unit(double size) {
  return [size](double /*magnitude*/) { return size; };
}

std::optional<double> assumed_pixel_unit(double magnitude) {
  // Pixels measure from 3 micrometres to 3 millimetres.
  if (magnitude < 3e-3) return 1;
  return magnitude < 3 ? 1e-3 : 1e-6;
}

AssumedUnit assumed_distance_unit(bool pixel_in_metres) {
  return [pixel_in_metres](double magnitude) -> std::optional<double> {
    // Detectors stand from 5 millimetres to 40 metres from their sample.
    if (magnitude > 40) return 1e-3;
    return magnitude < 5 || pixel_in_metres ? std::optional(1.0) : std::nullopt;
  };
}

std::optional<double> assumed_wavelength_unit(double magnitude) { return magnitude < 1e-6 ? 1 : 1e-10; }

std::optional<double> assumed_energy_unit(double magnitude) { return magnitude < 200 ? 1e3 : 1; }

std::optional<double> assumed_angle_unit(double magnitude) {
  return magnitude == 0 ? std::optional(1.0) : std::nullopt;
}

}  // namespace ringstream::frames
