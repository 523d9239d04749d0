#include "relay/relay.hpp"

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "cli/supervisor.hpp"
#include "core/log.hpp"
#include "transport/message_memory.hpp"

namespace ringstream::cli {
namespace {

int run_relay(const Invocation& invocation) {
  const std::stop_token stop = stop_on_signal();
  // Impatience must not cost the buffer, and neither must a closed terminal.
  const std::stop_token hurry = stop_on_second_signal();
  catch_hangups();
  log::never_wait_for_reader();
  keep_freed_memory();
  Supervisor supervisor;
  Relay relay(invocation.settings);
  supervisor.run_until(stop, [&relay] { return Vitals{.status = relay.summary(), .stall = relay.stall()}; });
  log::info("stopping; another signal saves what the writer has not taken, without waiting for it");
  supervisor.begin_stop(relay.drain_timeout());
  return relay.stop(hurry) ? exit_done : exit_failed;
}

Command describe_relay() {
  return {.name = "relay",
          .summary = "Pass a detector's stream to its file writer untouched, and a copy to `serve`",
          .examples =
              "  ringstream relay --source tcp://eiger:9999 --writer tcp://0.0.0.0:9999\n"
              "  ringstream serve --source tcp://127.0.0.1:9998 --poni calib.poni\n"
              "The file writer then connects to this machine in place of the detector.",
          .keys = joined_keys({relay_keys()}),
          .takes_config = true,
          .run = run_relay};
}

const Registration relay_registration(describe_relay);

}  // namespace
}  // namespace ringstream::cli
