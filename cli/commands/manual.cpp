#include <fmt/core.h>

#include "cli/command.hpp"
#include "cli/manual/man_page.hpp"

namespace ringstream::cli {
namespace {

int run_manual(const Invocation& /*invocation*/) {
  fmt::print("{}", man_page(Registration::commands()));
  return exit_done;
}

Command describe_manual() {
  return {.name = "manual",
          .summary = "Print the man page",
          .examples = "  ringstream manual | man -l -",
          .run = run_manual};
}

const Registration manual_registration(describe_manual);

}  // namespace
}  // namespace ringstream::cli
