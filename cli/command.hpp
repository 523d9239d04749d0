#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "settings/table.hpp"

namespace ringstream::cli {

inline constexpr int exit_done = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;

struct Invocation {
  SettingsTable settings;
  std::vector<std::string> operands;
};

/// A subcommand. Only main.cpp sees the argument parser, which is slow to compile.
struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view examples;
  std::vector<SettingKey> keys;
  /// Adds `--config FILE`.
  bool takes_config = false;
  /// One-letter forms of flags, by key name.
  std::map<std::string_view, char> short_flags;
  /// The name and help of the arguments that are not flags; empty if there are none. CLI11 wants a plain word.
  std::string_view operand_name;
  std::string_view operand_help;
  /// If the first of them is one of a few words: those, with spaces between, for a shell to offer.
  std::string_view operand_words;
  /// Returns the exit status. An `InputError` becomes `exit_usage` and any other exception `exit_failed`.
  int (*run)(const Invocation&) = nullptr;
};

/// A constant of this type adds a command to the program.
class Registration {
 public:
  using Describe = Command (*)();

  explicit Registration(Describe describe) noexcept;

  /// In order of name.
  static std::vector<Command> commands();

 private:
  Describe describe_;
  const Registration* previous_;
};

}  // namespace ringstream::cli
