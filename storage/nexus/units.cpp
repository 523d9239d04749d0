#include "storage/nexus/units.hpp"

#include <array>
#include <utility>

namespace ringstream::nexus {
namespace {

std::string nexus_spelling(std::string_view word) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 9> spellings{{
      {"2th", "2theta"},
      {"deg", "degrees"},
      {"rad", "radians"},
      {"A", "angstrom"},
      {"A^-1", "1/angstrom"},
      {"A^-2", "1/angstrom^2"},
      {"nm^-1", "1/nm"},
      {"nm^-2", "1/nm^2"},
      {"None", ""},
  }};
  for (const auto& [ours, theirs] : spellings) {
    if (word == ours) return std::string(theirs);
  }
  return std::string(word);
}

}  // namespace

AxisLabel axis_label(std::string_view unit) {
  const std::size_t split = unit.rfind('_');
  if (split == std::string_view::npos) return {.units = nexus_spelling(unit)};
  return {.quantity = nexus_spelling(unit.substr(0, split)), .units = nexus_spelling(unit.substr(split + 1))};
}

}  // namespace ringstream::nexus
