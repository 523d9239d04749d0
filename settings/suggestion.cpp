#include "settings/suggestion.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ringstream {
namespace {

std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : left) {
    std::size_t diagonal = row[0]++;
    for (std::size_t index = 0; index < right.size(); ++index) {
      const std::size_t replaced = diagonal + (std::tolower(static_cast<unsigned char>(letter)) != right[index]);
      diagonal = std::exchange(row[index + 1], std::min({replaced, row[index] + 1, row[index + 1] + 1}));
    }
  }
  return row.back();
}

/// What pyFAI's functions and programs call our settings.
constexpr std::pair<std::string_view, std::string_view> keys_of_pyfai[] = {
    {"npt", "bins"},
    {"npt_rad", "bins"},
    {"npt_azim", "cake"},
    {"radial_range", "range"},
    {"polarization_factor", "polarization"},
    {"normalization_factor", "normalization"},
    {"correctSolidAngle", "solid_angle"},
    {"error_model", "errors"},
    {"method", "split"},
    {"detector", "model"},
    {"pixel", "pixel_size"},
    {"dist", "distance"},
};

/// These make a reduction what it is, and so need a table with its name.
constexpr std::string_view keys_of_named_reductions[] = {"fit",   "peak", "lattice", "space_group", "cell",   "guinier",
                                                         "spots", "map",  "profile", "over",        "sum_by", "strain"};

}  // namespace

std::optional<std::string> suggested_key(std::string_view unknown, std::span<const SettingKey> keys) {
  const auto is_key = [keys](std::string_view name) { return std::ranges::count(keys, name, &SettingKey::name) > 0; };
  for (const auto& [theirs, ours] : keys_of_pyfai) {
    if (theirs == unknown && is_key(ours)) return std::string(ours);
  }
  if (is_key("reductions") && std::ranges::count(keys_of_named_reductions, unknown) > 0) {
    return fmt::format("reductions.NAME.{}", unknown);
  }
  const auto distance = [unknown](const SettingKey& key) { return edit_distance(unknown, key.name); };
  const auto nearest = std::ranges::min_element(keys, {}, distance);
  if (nearest == keys.end() || distance(*nearest) > 1 + unknown.size() / 4) return std::nullopt;
  return std::string(nearest->name);
}

}  // namespace ringstream
