#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "cli/command.hpp"
#include "cli/manual/man_page.hpp"
#include "core/text_file.hpp"
#include "products/products.hpp"
#include "server/service.hpp"
#include "settings/manual_tables.hpp"

namespace ringstream::cli {
namespace {

/// The flags that a command shares with `serve` are described there.
bool is_described_for_serve(const SettingKey& key) {
  const auto same = [&](const SettingKey& other) { return other.name == key.name && other.help == key.help; };
  return key.kind == SettingKey::Kind::file_only || std::ranges::any_of(service_keys(), same);
}

void update_manual_page(const std::string& path, std::span<const SettingGroup> groups) {
  const std::string before = read_text_file(path);
  std::string after;
  try {
    after = with_settings_tables(before, groups);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path, error.what());
  }
  if (after == before) return;
  if (!(std::ofstream(path) << after << std::flush)) throw IoError("cannot write {}", path);
  fmt::print("updated {}\n", path);
}

int run_manual(const Invocation& invocation) {
  std::vector<Command> commands = Registration::commands();
  if (!invocation.settings.get<bool>("update")) {
    if (!invocation.operands.empty()) throw InputError("files go with --update");
    fmt::print("{}", man_page(commands));
    return exit_done;
  }
  std::vector<SettingGroup> groups(service_groups().begin(), service_groups().end());
  groups.insert(groups.end(), reduction_groups().begin(), reduction_groups().end());
  for (Command& command : commands) {
    std::erase_if(command.keys, is_described_for_serve);
    groups.push_back({command.name, command.keys});
  }
  for (const std::string& path : invocation.operands) update_manual_page(path, groups);
  return exit_done;
}

Command describe_manual() {
  return {.name = "manual",
          .summary = "Print the man page",
          .examples =
              "  ringstream manual | man -l -\n"
              "  ringstream manual --update docs/*.md",
          .keys = {{"update", SettingKey::Kind::boolean, "",
                    "Instead, rewrite the tables of settings in the manual's pages"}},
          .operand_name = "FILE",
          .operand_help = "Markdown pages, for --update",
          .run = run_manual};
}

const Registration manual_registration(describe_manual);

}  // namespace
}  // namespace ringstream::cli
