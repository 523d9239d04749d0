#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"

namespace ringstream::cli {

inline constexpr SettingKey config_key{"config", SettingKey::Kind::path, "FILE",
                                       "A TOML file with a key for each flag; a flag wins"};
inline constexpr SettingKey verbose_key{"verbose", SettingKey::Kind::boolean, "", "Log details too"};

/// A key as it is typed.
struct Flag {
  SettingKey key;
  /// Without the leading dashes.
  std::string name;
  std::optional<char> letter;

  [[nodiscard]] bool takes_value() const { return key.kind != SettingKey::Kind::boolean; }
};

/// All but `--help`. The parser, the man page and the shells' completions are made from this one list.
std::vector<Flag> flags_of(const Command& command);

}  // namespace ringstream::cli
