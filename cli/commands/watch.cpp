#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "client/watch/watcher.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"

namespace ringstream::cli {
namespace {

int run_watch(const Invocation& invocation) {
  const SettingsTable& settings = invocation.settings;
  if (invocation.operands.size() > 1)
    throw InputError("{} endpoints were given; expected one", invocation.operands.size());
  watch::Options options;
  if (!invocation.operands.empty()) options.endpoint = invocation.operands.front();
  options.name = settings.get<std::string>("name");
  options.live = settings.get<bool>("live");
  options.lossless = settings.get<bool>("lossless");
  const bool draws = watch::can_draw() && !options.lossless;
  options.format = settings.find<watch::Format>("format").value_or(draws ? watch::Format::screen : watch::Format::json);
  if (options.lossless && (options.live || options.format != watch::Format::json)) {
    throw InputError("--lossless takes every frame from the service; expected JSON, and no --live");
  }
  options.logarithmic = settings.get<bool>("log");
  const watch::Limits limits{.seconds = settings.find<double>("seconds"),
                             .frames = settings.find<std::uint64_t>("frames"),
                             .series = settings.find<std::uint64_t>("series")};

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
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "name", .kind = value, .value_name = "NAME", .help = "The reduction to show", .preset = "radial"},
      {.name = "format", .kind = choice, .value_name = "screen|json|text",
       .help = "How it is shown; as text, a line a second", .if_unset = "screen on a terminal, else json"},
      {.name = "log", .kind = boolean, .help = "Draw the intensity on a logarithmic scale"},
      {.name = "live", .kind = boolean, .help = "Take only the newest frames at screen rate instead of all",
       .manual = "Only the newest frames, in JSON and for a pattern's history"},
      {.name = "lossless", .kind = boolean, .help = "ENDPOINT is the service's --lossless output. JSON only"},
      {.name = "seconds", .kind = number, .value_name = "S", .help = "Stop after S seconds", .if_unset = "on Ctrl-C",
       .bounds = {.least = 0, .least_is_excluded = true}, .unit = "seconds"},
      {.name = "frames", .kind = integer, .value_name = "N", .help = "Stop after showing N frames, if that comes first",
       .bounds = {1}},
      {.name = "series", .kind = integer, .value_name = "N",
       .help = "Stop after N series have ended, if that comes first", .bounds = {1}},
  };
  // clang-format on
  return {.name = "watch",
          .summary = "Show a service's rate, losses and newest pattern; JSON lines when piped",
          .examples =
              "  ringstream watch\n"
              "  ringstream watch tcp://gpu-node:5600 --name cake\n"
              "  ringstream watch --series 1 > scan.jsonl\n"
              "  ringstream watch --name statistics | jq 'select(.type == \"pattern\") | .total'",
          .keys = joined_keys({own}),
          .operand_name = "ENDPOINT",
          .operand_help = "Where the service publishes (default: tcp://127.0.0.1:5600)",
          .run = run_watch};
}

const Registration watch_registration(describe_watch);

}  // namespace
}  // namespace ringstream::cli
