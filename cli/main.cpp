#include <CLI/CLI.hpp>

#include <algorithm>
#include <csignal>
#include <list>

#include "cli/command.hpp"
#include "cli/program.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/version.hpp"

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
    if (!command_.operand_name.empty()) {
      parser_->add_option(std::string(command_.operand_name), operands_, std::string(command_.operand_help))
          ->type_name("");
    }
    if (command_.takes_config) {
      parser_->add_option("--config", config_, "A TOML file with a key for each flag; a flag wins")->type_name("FILE");
    }
    for (const SettingKey& key : command_.keys) add_flag(key);
    parser_->add_flag("-v,--verbose", verbose_, "Log details too");
  }

  [[nodiscard]] bool chosen() const { return parser_->parsed(); }

  [[nodiscard]] int run() const {
    if (verbose_) log::set_level(log::Level::debug);
    const auto file = config_.empty() ? std::nullopt : std::optional<std::filesystem::path>(config_);
    return command_.run({.settings = SettingsTable::load(file, flags_, command_.keys), .operands = operands_});
  }

 private:
  void add_flag(const SettingKey& key) {
    if (key.kind == SettingKey::Kind::file_only) return;
    const std::string name(key.name);
    std::string dashed = name;
    std::ranges::replace(dashed, '_', '-');
    const auto letter = command_.short_flags.find(key.name);
    const std::string spelling =
        (letter == command_.short_flags.end() ? "--" : fmt::format("-{},--", letter->second)) + dashed;

    if (key.kind == SettingKey::Kind::boolean) {
      const auto set = [this, name](const char* value) { return [this, name, value] { flags_[name] = {value}; }; };
      parser_->add_flag_callback(spelling, set("true"), std::string(key.help));
      // An empty group hides the flag from the help, where the key's own text mentions it if it matters.
      parser_->add_flag_callback("--no-" + dashed, set("false"))->group("");
      return;
    }
    parser_
        ->add_option_function<std::vector<std::string>>(
            spelling, [this, name](const auto& values) { flags_[name] = values; }, std::string(key.help))
        ->expected(1)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->type_name(std::string(key.value_name));
  }

  Command command_;
  CLI::App* parser_;
  std::map<std::string, std::vector<std::string>> flags_;
  std::vector<std::string> operands_;
  std::string config_;
  bool verbose_ = false;
};

int parse_and_run(int count, const char* const* arguments) {
  CLI::App program("Live X-ray data reduction: from a detector's compressed frames to patterns.", "ringstream");
  program.set_version_flag("--version", fmt::format("ringstream {}", version()));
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
    log::write(log::Level::error, error.what());
    return exit_usage;
  } catch (const std::exception& error) {
    log::write(log::Level::error, error.what());
    return exit_failed;
  }
}

}  // namespace ringstream::cli

int main(int count, char** arguments) { return ringstream::cli::run_program(count, arguments); }
