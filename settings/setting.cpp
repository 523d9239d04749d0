#include "settings/setting.hpp"

#include <algorithm>
#include <ranges>

namespace ringstream {

std::vector<std::string_view> SettingKey::choice_words() const {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(choices, '|')) words.emplace_back(word.begin(), word.end());
  return words;
}

std::string SettingKey::default_text(std::string_view quote) const {
  if (preset.empty()) return std::string(if_unset);
  const bool is_number = preset.find_first_not_of("-.0123456789") == std::string_view::npos;
  std::string text = fmt::format("{0}{1}{0}", is_number ? "" : quote, preset);
  if (memory_divisor > 0) text += fmt::format(", or 1/{} of the memory if less", memory_divisor);
  return if_unset.empty() ? text : fmt::format("{}; {}", text, if_unset);
}

std::string SettingKey::help_line() const {
  if (kind == Kind::boolean && preset == "true") {
    std::string flag(name);
    std::ranges::replace(flag, '_', '-');
    return fmt::format("{} (the default; --no-{} does not)", help, flag);
  }
  const std::string usual = kind == Kind::boolean ? "" : default_text();
  return usual.empty() ? std::string(help) : fmt::format("{} (default: {})", help, usual);
}

std::vector<SettingKey> joined_keys(std::initializer_list<std::span<const SettingKey>> lists) {
  std::vector<SettingKey> all;
  for (const auto keys : lists) all.insert(all.end(), keys.begin(), keys.end());
  return all;
}

const SettingKey& key_named(std::span<const SettingKey> keys, std::string_view name) {
  const auto found = std::ranges::find(keys, name, &SettingKey::name);
  if (found == keys.end()) throw Error("the setting {} is read but not declared", name);
  return *found;
}

}  // namespace ringstream
