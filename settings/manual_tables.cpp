#include "settings/manual_tables.hpp"

#include <algorithm>
#include <sstream>

namespace ringstream {
namespace {

bool looks_like_code(std::string_view word) {
  if (word.find('`') != std::string_view::npos) return false;
  return word.starts_with("--") || word.find_first_of("$~/") == 0 || word.ends_with('/') ||
         word.find_first_of("_:") != std::string_view::npos;
}

/// Flags, variables, paths, addresses and names with an underscore are set as code.
std::string help_as_markdown(std::string_view help) {
  std::string text;
  std::istringstream stream{std::string(help)};
  for (std::string word; stream >> word;) {
    const std::size_t length = word.find_last_not_of(",;.:") + 1;
    if (looks_like_code(word.substr(0, length))) word.insert(length, 1, '`').insert(0, 1, '`');
    text += text.empty() ? word : ' ' + word;
  }
  return text;
}

std::string markdown_row(const SettingKey& key) {
  std::string name(key.name);
  std::string usual = help_as_markdown(key.default_text("`"));
  const bool is_switch = key.kind == SettingKey::Kind::boolean;
  if (key.is_live()) {
    name = fmt::format("`{}`{}", name, key.scope == SettingKey::Scope::inherited ? " ↓" : "");
    if (is_switch && usual.empty()) usual = "`false`";
  } else {
    std::ranges::replace(name, '_', '-');
    name = fmt::format("`--{}{}{}`", name, is_switch ? "" : " ", key.value_name);
    if (is_switch) usual = key.preset == "true" ? "on" : "off";
  }
  const std::string meaning = key.manual.empty() ? help_as_markdown(key.help) : std::string(key.manual);
  std::string row = "|";
  for (const std::string& cell : {name, meaning, usual}) {
    if (!cell.empty()) row += ' ';
    for (const char letter : cell) row += letter == '|' ? std::string("\\|") : std::string(1, letter);
    row += " |";
  }
  return row + '\n';
}

std::span<const SettingKey> settings_meant_by(const std::string& word, std::span<const SettingGroup> groups) {
  for (const SettingGroup& group : groups) {
    const auto key = std::ranges::find(group.keys, word, &SettingKey::name);
    if (key != group.keys.end() && key->is_live()) return {key, 1};
  }
  const auto group = std::ranges::find(groups, word, &SettingGroup::name);
  if (group == groups.end()) throw InputError("'{}' is neither a group of settings nor a setting of reductions", word);
  return group->keys;
}

std::string markdown_table(const std::string& words, std::span<const SettingGroup> groups) {
  std::string rows;
  bool live = false;
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    for (const SettingKey& key : settings_meant_by(word, groups)) {
      rows += markdown_row(key);
      live = key.is_live();
    }
  }
  return fmt::format("\n| {} | Meaning | Default |\n|---|---|---|\n{}\n", live ? "Key" : "Flag", rows);
}

}  // namespace

std::string with_settings_tables(std::string page, std::span<const SettingGroup> groups) {
  constexpr std::string_view opening = "\n<!-- settings:";
  constexpr std::string_view opening_end = "-->\n";
  for (std::size_t at = page.find(opening); at != std::string::npos; at = page.find(opening, at)) {
    at += opening.size();
    const std::size_t words_end = page.find(opening_end, at);
    const std::size_t end = page.find("<!-- end -->", words_end);
    // Another table's end would take the text between the two with it.
    if (end >= page.find(opening, at)) throw InputError("a table of settings lacks its <!-- end -->");
    const std::size_t start = words_end + opening_end.size();
    page.replace(start, end - start, markdown_table(page.substr(at, words_end - at), groups));
  }
  return page;
}

}  // namespace ringstream
