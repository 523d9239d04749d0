#include <cstdio>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "server/view/viewer.hpp"

namespace ringstream::cli {
namespace {

int run_view(const Invocation& invocation) {
  if (invocation.operands.size() != 1) {
    throw InputError("view shows one result file, and was given {}: ringstream view FILE.h5",
                     invocation.operands.size());
  }
  const std::stop_token stop = stop_on_signal();
  const view::Viewer viewer(invocation.operands.front(), invocation.settings);
  fmt::print("http://{}/\n", viewer.address());
  std::fflush(stdout);
  log::info("open that address in a browser; Ctrl-C ends this");
  while (!wait_for_stop(stop, std::chrono::hours(1))) {
  }
  return exit_done;
}

Command describe_view() {
  return {.name = "view",
          .summary = "Show a result file in the page, also while it is written",
          .examples =
              "  ringstream view series_000012.h5\n"
              "  ringstream view run.h5 --http 0.0.0.0:8700 --allow-host analysis.example.org",
          .keys = joined_keys({view::viewer_keys()}),
          .operand_name = "FILE",
          .operand_help = "A result of reduce or serve --save",
          .run = run_view};
}

const Registration view_registration(describe_view);

}  // namespace
}  // namespace ringstream::cli
