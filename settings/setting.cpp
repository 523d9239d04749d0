#include "settings/setting.hpp"

#include <ranges>

namespace ringstream {

std::vector<std::string_view> SettingKey::choice_words() const {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(choices, '|')) words.emplace_back(word.begin(), word.end());
  return words;
}

}  // namespace ringstream
