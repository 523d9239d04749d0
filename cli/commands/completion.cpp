#include "cli/manual/completion.hpp"

#include "cli/command.hpp"
#include "core/errors.hpp"

namespace ringstream::cli {
namespace {

int run_completion(const Invocation& invocation) {
  const std::map<std::string, decltype(&bash_completion)> shells{
      {"bash", bash_completion}, {"zsh", zsh_completion}, {"fish", fish_completion}};
  const auto shell = invocation.operands.size() == 1 ? shells.find(invocation.operands[0]) : shells.end();
  if (shell == shells.end()) throw InputError("name one shell: bash, zsh or fish");
  fmt::print("{}", shell->second(Registration::commands()));
  return exit_done;
}

Command describe_completion() {
  return {.name = "completion",
          .summary = "Print the script that completes commands and flags in a shell",
          .examples =
              "  source <(ringstream completion bash)\n"
              "  ringstream completion fish | source",
          .operand_name = "SHELL",
          .operand_help = "bash, zsh or fish",
          .operand_words = "bash zsh fish",
          .run = run_completion};
}

const Registration completion_registration(describe_completion);

}  // namespace
}  // namespace ringstream::cli
