#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <csignal>
#include <list>
#include <ranges>

#include "cli/command.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "products/settings/values.hpp"
#include "settings/suggestion.hpp"

namespace ringstream::cli {
namespace {

/// A command as the argument parser knows it.
class Subcommand {
 public:
  Subcommand(CLI::App& program, Command command)
      : command_(std::move(command)),
        parser_(program.add_subcommand(std::string(command_.name), std::string(command_.summary))) {
    if (!command_.examples.empty()) {
      parser_->footer(
          fmt::format("{}{}", command_.examples.starts_with("Example") ? "" : "Examples:\n", command_.examples));
    }
    // The parser compares each new flag with all others, which for all commands would be much of a short run.
    parser_->preparse_callback([this](std::size_t /*arguments*/) { add_arguments(); });
  }

  [[nodiscard]] bool chosen() const { return parser_->parsed(); }

  [[nodiscard]] std::string_view name() const { return command_.name; }

  /// Throws `InputError` if a flag is among what the parser has left over.
  void refuse_unknown_flag() const {
    for (const std::string& word : parser_->remaining()) {
      if (!word.starts_with("--") || word == "--") continue;
      const std::string flag = word.substr(0, word.find('='));
      const auto meant = suggested_key(replace_all(flag.substr(2), "-", "_"), command_.keys);
      if (!meant) throw InputError("unknown flag {}; `ringstream {} --help` lists them", flag, name());
      const std::string path = meant->substr(0, meant->find('.'));
      const bool has_flag = key_named(command_.keys, path).kind != SettingKey::Kind::file_only;
      throw InputError("unknown flag {}: did you mean {}?", flag,
                       has_flag ? "--" + replace_all(*meant, "_", "-") : fmt::format("--set {}=VALUE", *meant));
    }
  }

  [[nodiscard]] int run() const {
    if (verbose_) log::set_level(log::Level::debug);
    const auto file = config_.empty() ? std::nullopt : std::optional<std::filesystem::path>(config_);
    // `--unit` changes the axis, and the file's windows must cover the same angles as before.
    const auto keep_windows = +[](nlohmann::json& values) { values = with_window_units(values, values); };
    const bool sets_unit = flags_.contains("unit") || std::ranges::any_of(assignments_, [](const std::string& word) {
                             return word.find("unit") != std::string::npos;
                           });
    const SettingsTable settings =
        SettingsTable::load(file, flags_, command_.keys, sets_unit ? keep_windows : nullptr, assignments_);
    return command_.run({.settings = settings, .operands = operands_});
  }

 private:
  void add_arguments() {
    if (!command_.operand_name.empty()) {
      parser_->add_option(std::string(command_.operand_name), operands_, std::string(command_.operand_help))
          ->type_name("");
    }
    for (const Flag& flag : flags_of(command_)) add_flag(flag);
  }

  void add_flag(const Flag& flag) {
    const std::string spelling = (flag.letter ? fmt::format("-{},--", *flag.letter) : "--") + flag.name;
    const std::string help = flag.key.help_line();
    if (flag.key.name == config_key.name) {
      parser_->add_option(spelling, config_, help)->type_name(std::string(flag.key.value_name));
    } else if (flag.key.name == verbose_key.name) {
      parser_->add_flag(spelling, verbose_, help);
    } else {
      add_setting(flag, spelling);
    }
  }

  void add_setting(const Flag& flag, const std::string& spelling) {
    const SettingKey& key = flag.key;
    const std::string name(key.name);
    if (!flag.takes_value()) {
      const auto set = [this, name](const char* value) {
        return [this, name, value] { flags_[name].emplace_back(value); };
      };
      parser_->add_flag_callback(spelling, set("true"), key.help_line());
      // An empty group hides the flag from the help, where the key's own line mentions it if it matters.
      parser_->add_flag_callback("--no-" + flag.name, set("false"))->group("");
      return;
    }
    parser_
        ->add_option_function<std::vector<std::string>>(
            spelling,
            [this, name](const auto& values) { (name == set_key.name ? assignments_ : flags_[name]) = values; },
            key.help_line())
        ->expected(1)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->type_name(std::string(key.value_name));
  }

  Command command_;
  CLI::App* parser_;
  std::map<std::string, std::vector<std::string>> flags_;
  std::vector<std::string> assignments_;
  std::vector<std::string> operands_;
  std::string config_;
  bool verbose_ = false;
};

/// The log escapes line ends, and some errors hold a list.
void log_error_by_lines(std::string_view text) {
  for (const auto line : std::views::split(text, '\n')) {
    log::write(log::Level::error, std::string_view(line.begin(), line.end()));
  }
}

/// Throws `InputError` in plainer words than the parser's, if the cause is a flag or the command.
void refuse_unknown_words(const CLI::App& program, const std::list<Subcommand>& subcommands) {
  const auto chosen = std::ranges::find_if(subcommands, &Subcommand::chosen);
  if (chosen != subcommands.end()) {
    chosen->refuse_unknown_flag();
  } else if (const std::vector<std::string> words = program.remaining(); !words.empty()) {
    std::vector<std::string_view> names;
    for (const Subcommand& one : subcommands) names.push_back(one.name());
    throw InputError("'{}' is no command; expected one of {}", words.front(), fmt::join(names, ", "));
  }
}

int parse_and_run(int count, const char* const* arguments) {
  CLI::App program("Live X-ray data reduction: from a detector's compressed frames to patterns.", "ringstream");
  program.set_version_flag("--version", version_text, "Print the versions of the program, its CUDA and its HDF5");
  program.require_subcommand(0, 1);
  program.footer(
      "Examples:\n"
      "  ringstream demo\n"
      "  ringstream serve --source tcp://eiger:9999 --poni calib.poni --cake 500x36\n"
      "  ringstream serve --help");
  std::list<Subcommand> subcommands;
  for (Command& command : Registration::commands()) subcommands.emplace_back(program, std::move(command));

  try {
    program.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) refuse_unknown_words(program, subcommands);
    return program.exit(error) == 0 ? exit_done : exit_usage;
  }
  const auto chosen = std::ranges::find_if(subcommands, &Subcommand::chosen);
  if (chosen != subcommands.end()) return chosen->run();
  fmt::print(stderr, "{}", program.help());
  return exit_usage;
}

}  // namespace

int run_program(int count, const char* const* arguments) {
  // A closed pipe or a file size limit is then an error that can be reported, not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return parse_and_run(count, arguments);
  } catch (const InputError& error) {
    log_error_by_lines(error.what());
    return exit_usage;
  } catch (const std::exception& error) {
    log_error_by_lines(error.what());
    return exit_failed;
  }
}

}  // namespace ringstream::cli

int main(int count, char** arguments) { return ringstream::cli::run_program(count, arguments); }
