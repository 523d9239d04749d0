// How a `SettingsTable` reads a value as its declared type.

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/memory_limit.hpp"
#include "protocol/text.hpp"
#include "settings/table.hpp"
#include "settings/typed_values.hpp"

namespace ringstream {
namespace {

template <typename Number>
std::optional<Number> whole_text_as(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return text_as_number<Number>(text);
}

/// "kB" is 1000 and "KiB" or "K" is 1024, in any case.
std::optional<double> bytes_in_unit(std::string unit) {
  std::erase(unit, ' ');
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit == "b") return 1;
  const std::size_t prefix = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string rest = unit.substr(1);
  if (!rest.empty() && rest != "b" && rest != "ib") return std::nullopt;
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(prefix + 1));
}

std::optional<double> bytes_in_size(std::string_view text) {
  double amount = 0;
  const auto [unit, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const double bytes = amount * bytes_in_unit({unit, text.data() + text.size()}).value_or(0);
  return error == std::errc{} && bytes >= 1 && bytes < 1e15 ? std::optional(bytes) : std::nullopt;
}

std::optional<double> preset_number(const SettingKey& key) {
  if (key.kind != SettingKey::Kind::size) return whole_text_as<double>(key.preset);
  const std::optional<double> bytes = bytes_in_size(key.preset);
  if (!bytes || key.memory_divisor == 0) return bytes;
  const std::size_t share = memory_limit() / key.memory_divisor;
  return std::min(*bytes, static_cast<double>(share));
}

bool is_within(long double value, const SettingKey::Bounds& bounds) {
  return (bounds.least_is_excluded ? value > bounds.least : value >= bounds.least) && value <= bounds.most;
}

std::string bounds_text(const SettingKey& key) {
  const auto [least, most, excluded] = key.bounds;
  const std::string unit = key.unit.empty() ? "" : fmt::format(" {}", key.unit);
  if (std::isinf(least)) return std::isinf(most) ? "" : fmt::format(" up to {}{}", most, unit);
  if (std::isinf(most)) return fmt::format(" {} {}{}", excluded ? "above" : "of at least", least, unit);
  return excluded ? fmt::format(" above {}, up to {}{}", least, most, unit)
                  : fmt::format(" from {} to {}{}", least, most, unit);
}

/// A unit that may follow the number of a setting that is declared in another.
struct TypedUnit {
  std::string_view declared;
  std::string_view symbol;
  /// So many of them make one of the declared unit.
  double count;
};

/// Those that a bare number is likeliest to be in come first.
constexpr TypedUnit typed_units[] = {
    {"metres", "mm", 1e3},
    {"metres", "um", 1e6},
    {"metres", "A", 1e10},
    {"metres", "m", 1},
    {"metres", "cm", 1e2},
    {"metres", "\u00b5m", 1e6},
    {"metres", "\u03bcm", 1e6},
    {"metres", "nm", 1e9},
    {"metres", "\u00c5", 1e10},
    {"metres", "\u212b", 1e10},
    {"keV", "eV", 1e3},
    {"keV", "keV", 1},
    {"mm", "mm", 1},
    {"mm", "cm", 0.1},
    {"mm", "um", 1e3},
    {"mm", "\u00b5m", 1e3},
    {"mm", "\u03bcm", 1e3},
};

/// For a bare number that is out of bounds, but would not be in another unit.
std::string unit_advice(const std::string& given, const SettingKey& key) {
  const std::optional<double> bare = whole_text_as<double>(given);
  for (const TypedUnit& unit : typed_units) {
    if (!bare || unit.declared != key.unit || !is_within(*bare / unit.count, key.bounds)) continue;
    return fmt::format(", or one with its unit, as {}{}", given, unit.symbol);
  }
  return "";
}

}  // namespace

std::optional<double> number_in_unit(std::string_view text, std::string_view declared) {
  for (const TypedUnit& unit : typed_units) {
    if (unit.declared != declared || !text.ends_with(unit.symbol)) continue;
    std::string_view digits = text.substr(0, text.size() - unit.symbol.size());
    if (digits.ends_with(' ')) digits.remove_suffix(1);
    if (const auto amount = whole_text_as<double>(digits)) return *amount / unit.count;
  }
  return whole_text_as<double>(text);
}

std::optional<bool> SettingsTable::boolean(std::string_view key) const {
  const std::optional<std::string> word = spelling(key);
  if (!word) return std::nullopt;
  if (word != "true" && word != "false") refuse(key, "true or false");
  return word == "true";
}

std::optional<double> SettingsTable::number(std::string_view key) const {
  const std::optional<std::string> digits = spelling(key);
  if (!digits) return std::nullopt;
  const auto declared = std::ranges::find(declarations(), key, &SettingKey::name);
  const auto parsed = number_in_unit(*digits, declared == declarations().end() ? "" : declared->unit);
  if (!parsed || !std::isfinite(*parsed)) refuse(key, "a number, with a point before its decimals");
  return parsed;
}

std::optional<std::string> SettingsTable::declared_text(const SettingKey& key) const {
  std::optional<std::string> word = text(key.name);
  if (!word && !key.preset.empty()) word = key.preset;
  if (!word || key.kind != SettingKey::Kind::choice) return word;
  const auto same_letter = [](unsigned char given, unsigned char known) {
    return given == known || std::tolower(given) == known;
  };
  const std::vector<std::string_view> words = key.choice_words();
  for (const std::string_view choice : words) {
    if (std::ranges::equal(*word, choice, same_letter)) return std::string(choice);
  }
  refuse(key.name, fmt::format("one of {}", fmt::join(words, ", ")));
}

std::optional<long double> SettingsTable::declared_number(const SettingKey& key) const {
  using Kind = SettingKey::Kind;
  if (key.kind == Kind::boolean) return boolean(key.name).value_or(key.preset == "true") ? 1 : 0;
  if (key.kind == Kind::choice) {
    const std::optional<std::string> word = declared_text(key);
    if (!word) return std::nullopt;
    const std::vector<std::string_view> words = key.choice_words();
    return std::ranges::find(words, *word) - words.begin();
  }
  std::optional<std::string> given = spelling(key.name);
  if (!given) return preset_number(key);
  if (key.kind == Kind::size) {
    const std::optional<double> bytes = bytes_in_size(*given);
    if (!bytes) refuse(key.name, "a size with its unit, as 500MB or 4GiB");
    return bytes;
  }
  const bool whole = key.kind == Kind::integer;
  if (whole && given->ends_with(".0")) given->resize(given->size() - 2);
  const auto value = whole ? std::optional<long double>(whole_text_as<std::int64_t>(*given))
                           : std::optional<long double>(number(key.name));
  if (!value || !is_within(*value, key.bounds)) {
    refuse(key.name, fmt::format("a {}number{}{}", whole ? "whole " : "", bounds_text(key), unit_advice(*given, key)));
  }
  return value;
}

}  // namespace ringstream
