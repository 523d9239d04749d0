#include "products/settings/values.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/errors.hpp"
#include "products/settings/windows.hpp"

namespace ringstream {
namespace {

std::optional<double> finite_number_in(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" ["), text.size()));
  text = text.substr(0, text.find_last_not_of(" ]") + 1);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<Range> read_two_ends(const SettingsTable& table, std::string_view key, std::string_view expected) {
  if (!is_switched_on(table, key)) return std::nullopt;
  const std::vector<double> ends = read_numbers(table, key, ":", expected);
  if (ends.size() != 2 || ends[0] == ends[1]) table.refuse(key, expected);
  return Range{ends[0], ends[1]};
}

}  // namespace

bool is_switched_on(const SettingsTable& table, std::string_view key) {
  const std::vector<std::string> words = table.texts(key);
  if (words.size() != 1) return !words.empty();
  return !words[0].empty() && words[0] != "false" && words[0] != "none" && words[0] != "None";
}

std::vector<double> read_numbers(const SettingsTable& table, std::string_view key, std::string_view separators,
                                 std::string_view expected) {
  std::vector<double> numbers;
  std::vector<std::string> words = table.texts(key);
  if (is_window_key(key)) take_window_unit(words);
  for (const std::string_view text : words) {
    for (std::size_t start = 0; start <= text.size();) {
      const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
      const std::optional<double> number = finite_number_in(text.substr(start, end - start));
      if (!number) table.refuse(key, expected);
      numbers.push_back(*number);
      start = end + 1;
    }
  }
  return numbers;
}

std::optional<std::string> read_window_unit(const SettingsTable& table, std::string_view key) {
  std::vector<std::string> words = table.texts(key);
  return take_window_unit(words);
}

std::optional<Range> read_range(const SettingsTable& table, std::string_view key) {
  constexpr std::string_view expected = "LO:HI or [LO, HI], with LO below HI";
  const std::optional<Range> range = read_two_ends(table, key, expected);
  if (range && range->low > range->high) table.refuse(key, expected);
  return range;
}

std::optional<Range> read_sector(const SettingsTable& table, std::string_view key) {
  constexpr std::string_view expected = "LO:HI or [LO, HI] in degrees, different and at most 360 apart";
  const std::optional<Range> sector = read_two_ends(table, key, expected);
  if (sector && std::abs(sector->high - sector->low) > 360) table.refuse(key, expected);
  return sector;
}

std::array<std::size_t, 2> read_bin_counts(const SettingsTable& table, std::string_view key,
                                           std::string_view expected) {
  const std::vector<double> counts = read_numbers(table, key, "xX", expected);
  const auto usable = [](double count) { return count >= 1 && count <= most_axis_bins && count == std::floor(count); };
  if (counts.size() != 2 || !std::ranges::all_of(counts, usable)) table.refuse(key, expected);
  return {static_cast<std::size_t>(counts[0]), static_cast<std::size_t>(counts[1])};
}

std::optional<std::string> read_radial_unit(const SettingsTable& table, std::string_view key) {
  std::optional<std::string> unit = table.text(key);
  if (!unit) return std::nullopt;
  try {
    check_binning({.radial = {.unit = *unit, .bins = 1}});
  } catch (const InputError& error) {
    table.fail(key, fmt::format("{}: {}", table.where(key), error.what()));
  }
  return unit;
}

void check_output_name(std::string_view name, std::string_view where) {
  constexpr std::size_t longest = 64;
  const auto safe = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) || letter == '_' || letter == '-');
  };
  if (name.empty() || name.size() > longest || name.front() == '-' || !std::ranges::all_of(name, safe)) {
    throw InputError("{}: '{}' cannot be a name; expected 1 to {} letters, digits, '_' or '-', not starting with '-'",
                     where, name, longest);
  }
}

}  // namespace ringstream
