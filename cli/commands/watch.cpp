#include <limits>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "client/watch/watcher.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"

namespace ringstream::cli {
namespace {

int run_watch(const Invocation& invocation) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const SettingsTable& settings = invocation.settings;
  if (invocation.operands.size() > 1)
    throw InputError("{} endpoints were given; expected one", invocation.operands.size());
  watch::Options options;
  if (!invocation.operands.empty()) options.endpoint = invocation.operands.front();
  options.name = settings.text("name").value_or(options.name);
  const auto format = settings.choice("format", {"screen", "json", "text"});
  options.live = settings.boolean("live").value_or(false);
  options.lossless = settings.boolean("lossless").value_or(false);
  const bool draws = watch::can_draw() && !options.lossless;
  options.format = format ? static_cast<watch::Format>(*format) : (draws ? watch::Format::screen : watch::Format::json);
  if (options.lossless && (options.live || options.format != watch::Format::json)) {
    throw InputError("--lossless takes every frame from the service; expected JSON, and no --live");
  }
  options.logarithmic = settings.boolean("log").value_or(false);
  const watch::Limits limits{.seconds = settings.number("seconds"),
                             .frames = settings.integer("frames", 1, most),
                             .series = settings.integer("series", 1, most)};
  if (limits.seconds && *limits.seconds <= 0) settings.refuse("seconds", "a time above 0");

  const std::stop_token stop = stop_on_signal();
  const watch::Seen seen = watch::Watcher(options).run(limits, stop);
  if (stop.stop_requested() || seen.output_closed) return exit_done;
  if (seen.messages.received == 0)
    throw IoError("nothing came from {}; is the service running there?", options.endpoint);
  if (seen.messages.lost > 0) throw IoError("{} messages were lost on the way here", seen.messages.lost);
  if (seen.name_is_unpublished && seen.frames == 0) {
    throw IoError("nothing was published as '{}'; expected --name to be one of the service's reductions", options.name);
  }
  const bool reached =
      (limits.frames && seen.frames >= *limits.frames) || (limits.series && seen.ended_series >= *limits.series);
  if ((limits.frames || limits.series) && !reached) {
    throw IoError("the time ran out after {} frames of '{}' and {} ended series", seen.frames, options.name,
                  seen.ended_series);
  }
  return exit_done;
}

Command describe_watch() {
  using Kind = SettingKey::Kind;
  return {.name = "watch",
          .summary = "Show a service's rate, losses and newest pattern; JSON lines when piped",
          .examples =
              "  ringstream watch\n"
              "  ringstream watch tcp://gpu-node:5600 --name cake\n"
              "  ringstream watch --series 1 > scan.jsonl\n"
              "  ringstream watch --name statistics | jq 'select(.type == \"pattern\") | .total'",
          .keys = {{"name", Kind::value, "NAME", "The reduction to show (default radial)"},
                   {"format", Kind::value, "FORMAT", "screen, json or text (default: screen on a terminal, else json)"},
                   {"log", Kind::boolean, "", "Draw the intensity on a logarithmic scale"},
                   {"live", Kind::boolean, "", "Take only the newest frames at screen rate instead of all"},
                   {"lossless", Kind::boolean, "", "ENDPOINT is the service's --lossless output"},
                   {"seconds", Kind::value, "S", "Stop after S seconds"},
                   {"frames", Kind::value, "N", "Stop after showing N frames"},
                   {"series", Kind::value, "N", "Stop after N series have ended"}},
          .operand_name = "ENDPOINT",
          .operand_help = "Where the service publishes (default tcp://127.0.0.1:5600)",
          .run = run_watch};
}

const Registration watch_registration(describe_watch);

}  // namespace
}  // namespace ringstream::cli
