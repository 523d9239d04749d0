#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>
#include <span>
#include <string>

#include "cli/command.hpp"
#include "core/text_file.hpp"
#include "core/version.hpp"
#include "products/products.hpp"
#include "server/service.hpp"
#include "settings/generators.hpp"

namespace ringstream::cli {
namespace {

constexpr std::string_view page_opening = R"roff(.nh
.ad l
.SH NAME
ringstream \- live X\-ray data reduction, from a detector's compressed frames to patterns
.SH SYNOPSIS
\fBringstream\fR \fICOMMAND\fR [\fIFLAG\fR...]
.br
\fBringstream\fR [\fICOMMAND\fR] \fB\-\-help\fR
.br
\fBringstream \-\-version\fR
.SH DESCRIPTION
Ringstream decodes a detector's frames and integrates them azimuthally, on a GPU or the CPU.
It takes them live from ZeroMQ, or afterwards from HDF5 files.
.PP
A flag that switches a setting on has an opposite, \fB\-\-no\-\fR\fINAME\fR.
In a file given by \fB\-\-config\fR, a flag's key is its name with underscores for dashes.
.SH COMMANDS
)roff";

constexpr std::string_view page_closing = R"roff(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
The work failed, wholly or in part. The log says why.
.TP
.B 2
A flag, a setting or an input was refused.
.SH SEE ALSO
The manual: \fIshare/doc/ringstream/README.md\fR below the installation's prefix, such as \fI/usr\fR.
)roff";

/// Keeps roff from taking text for its own syntax, or printing other characters than a shell needs.
std::string roff_text(std::string_view text) {
  using Escape = std::pair<std::string_view, std::string_view>;
  constexpr std::array escapes{Escape{"\\", "\\e"},  Escape{"-", "\\-"},   Escape{"'", "\\(aq"},
                               Escape{"`", "\\(ga"}, Escape{"^", "\\(ha"}, Escape{"~", "\\(ti"}};
  std::string escaped(text);
  for (const auto& [plain, roff] : escapes) escaped = replace_all(std::move(escaped), plain, roff);
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

std::string flag_paragraph(const Flag& flag) {
  const std::string letter = flag.letter ? fmt::format(R"(\fB\-{}\fR, )", *flag.letter) : "";
  const std::string value = flag.takes_value() ? fmt::format(R"( \fI{}\fR)", roff_text(flag.key.value_name)) : "";
  return fmt::format(".TP\n{}\\fB\\-\\-{}\\fR{}\n{}\n", letter, roff_text(flag.name), value,
                     roff_text(flag.key.help_line()));
}

std::string example_paragraphs(std::string_view examples) {
  if (examples.empty()) return {};
  std::string text = examples.starts_with("Example") ? ".PP\n" : ".PP\nExamples:\n";
  for (const auto part : std::views::split(examples, '\n')) {
    const std::string_view line(part.begin(), part.end());
    const std::size_t indent = line.find_first_not_of(' ');
    if (indent == std::string_view::npos) continue;
    const std::string words = roff_text(line.substr(indent)) + '\n';
    // Filled, so that a long command wraps rather than leaves the page.
    text += indent > 0 ? fmt::format(".RS 4\n.ti -2\n{}.RE\n", words) : words;
  }
  return text;
}

std::string command_section(const Command& command) {
  std::string text = fmt::format(".SS ringstream {}\n{}.\n", roff_text(command.name), roff_text(command.summary));
  if (!command.operand_name.empty()) {
    text += fmt::format(".TP\n\\fI{}\\fR\n{}\n", roff_text(command.operand_name), roff_text(command.operand_help));
  }
  for (const Flag& flag : flags_of(command)) text += flag_paragraph(flag);
  return text + example_paragraphs(command.examples);
}

/// ringstream(1), in roff.
std::string man_page(std::span<const Command> commands) {
  std::string page = fmt::format(".TH RINGSTREAM 1 \"\" \"Ringstream {}\" \"User Commands\"\n", version());
  page += page_opening;
  for (const Command& command : commands) page += command_section(command);
  return page += page_closing;
}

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
              "  ringstream manual --update docs/reference/*.md",
          .keys = {{"update", SettingKey::Kind::boolean, "",
                    "Instead, rewrite the tables of settings in the manual's pages"}},
          .operand_name = "FILE",
          .operand_help = "Markdown pages, for --update",
          .run = run_manual};
}

const Registration manual_registration(describe_manual);

}  // namespace
}  // namespace ringstream::cli
