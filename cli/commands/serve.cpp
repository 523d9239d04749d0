#include "cli/command.hpp"
#include "cli/failure_watch.hpp"
#include "cli/stop_signal.hpp"
#include "core/log.hpp"
#include "server/service.hpp"

namespace ringstream::cli {
namespace {

int run_serve(const Invocation& invocation) {
  const std::stop_token stop = stop_on_signal();
  catch_hangups();
  keep_freed_memory();
  Service service(invocation.settings);
  const std::jthread reloading = handle_hangups([&service] {
    try {
      service.reload();
    } catch (const std::exception& error) {
      log::error("the reload failed, and the settings stay as they were: {}", error.what());
    }
  });
  const FailureWatch watch(service, stop);
  while (!wait_for_stop(watch.token(), std::chrono::hours(1))) continue;
  log::info("stopping");
  service.stop();
  return watch.exit_status();
}

Command describe_serve() {
  Command command{.name = "serve",
                  .summary = "Reduce a detector's stream live and publish the patterns",
                  .examples =
                      "  ringstream serve --source tcp://eiger:9999 --poni calib.poni --mask mask.edf\n"
                      "  ringstream serve --source tcp://eiger:31001 --poni calib.poni --cake 500x36 --errors poisson\n"
                      "  ringstream serve --config beamline.toml --links 4 --publish tcp://0.0.0.0:5600",
                  .takes_config = true,
                  .run = run_serve};
  command.add_keys(service_keys());
  return command;
}

const Registration serve_registration(describe_serve);

}  // namespace
}  // namespace ringstream::cli
