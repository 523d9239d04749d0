#include "cli/failure_watch.hpp"

#include <cstdlib>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "core/log.hpp"

namespace ringstream::cli {

FailureWatch::FailureWatch(const Service& service, const std::stop_token& signal)
    : service_(service),
      on_signal_(signal, [this] { ending_.request_stop(); }),
      thread_([this](const std::stop_token& stop) {
        while (!wait_for_stop(stop, std::chrono::milliseconds(200))) look();
      }) {}

void FailureWatch::look() {
  if (const PipelineState state = service_.pipeline_state(); state.stall) {
    log::error("exiting without a drain, because {}; {} frames that wait are lost", *state.stall,
               state.buffered_frames);
    std::_Exit(exit_failed);
  }
  if (ending_.stop_requested()) return;
  if (const auto failure = service_.failure()) {
    log::error("exiting, because {}", *failure);
    ending_.request_stop();
  }
}

int FailureWatch::exit_status() const {
  const int status = service_.failure() ? exit_failed : exit_done;
  if (service_.pipeline_state().hung_workers > 0) std::_Exit(status);
  return status;
}

}  // namespace ringstream::cli
