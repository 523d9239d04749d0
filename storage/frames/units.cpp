#include "storage/frames/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

namespace ringstream::frames {
namespace {

struct KnownUnit {
  Quantity quantity;
  double size;
  std::array<std::string_view, 6> names;
};

constexpr std::array<KnownUnit, 13> known_units{{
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

}  // namespace ringstream::frames
