#include "cli/flags.hpp"

#include <algorithm>

namespace ringstream::cli {

std::vector<Flag> flags_of(const Command& command) {
  std::vector<Flag> flags;
  if (command.takes_config) flags.push_back({config_key, std::string(config_key.name)});
  for (const SettingKey& key : command.keys) {
    if (key.kind == SettingKey::Kind::file_only) continue;
    Flag flag{key, std::string(key.name)};
    std::ranges::replace(flag.name, '_', '-');
    const auto letter = command.short_flags.find(key.name);
    if (letter != command.short_flags.end()) flag.letter = letter->second;
    flags.push_back(std::move(flag));
  }
  flags.push_back({verbose_key, std::string(verbose_key.name), 'v'});
  return flags;
}

}  // namespace ringstream::cli
