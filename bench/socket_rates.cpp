#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>

#include "bench/loopback.hpp"
#include "core/errors.hpp"

namespace ringstream::bench {
namespace {

std::string socket_task_name(const Context& context) {
  return socket_task(context) == Task::pattern ? "pattern" : "pattern, cake, errors";
}

std::string socket_label(const Context& context, std::size_t links) {
  return fmt::format("{} link{}: {}", links, links == 1 ? "" : "s", socket_task_name(context));
}

std::uint64_t frames_in(double seconds, double rate) { return static_cast<std::uint64_t>(seconds * rate) + 16; }

/// A first guess at the flat-out rate, from ever longer series until one takes a while.
double rough_rate(const std::function<double(std::uint64_t)>& rate_of, double seconds) {
  for (std::uint64_t frames = 32;; frames *= 4) {
    const double rate = rate_of(frames);
    if (static_cast<double>(frames) >= rate * seconds / 8) return rate;
  }
}

double complete_rate(Loopback& loopback, std::uint64_t frames) {
  const Trial trial = loopback.run(frames, 0);
  if (trial.lost != 0) throw Error("{} of {} timed frames did not reach the subscriber", trial.lost, frames);
  return trial.rate;
}

/// Repetitions of one contender, and the cores that the whole process kept busy in each.
struct Turns {
  std::vector<double> rates;
  std::vector<double> cores;

  void take(const std::function<double(std::uint64_t)>& rate_of, std::uint64_t frames) {
    const std::clock_t used_before = std::clock();
    const auto start = Clock::now();
    rates.push_back(rate_of(frames));
    cores.push_back(static_cast<double>(std::clock() - used_before) / CLOCKS_PER_SEC / seconds_since(start));
  }
};

double milliseconds_at(std::vector<double>& seconds, double share) {
  std::ranges::sort(seconds);
  return 1e3 * seconds[static_cast<std::size_t>(share * static_cast<double>(seconds.size() - 1))];
}

}  // namespace

/// Sparse frames arrive faster than one subscriber's connection could carry their cakes away.
Task socket_task(const Context& context) {
  return context.workload.name() == "sparse" ? Task::pattern : Task::pattern_cake_errors;
}

void compare_with_discarding(const Context& context, const std::string& prefix, Loopback& loopback,
                             const std::function<double(std::uint64_t)>& discard) {
  const Options& options = context.options;
  const auto ours = [&](std::uint64_t frames) { return complete_rate(loopback, frames); };
  const std::uint64_t our_frames = frames_in(options.seconds, rough_rate(ours, options.seconds));
  const std::uint64_t sink_frames = frames_in(options.seconds, rough_rate(discard, options.seconds));
  // In turns, so that both meet the same state of the machine.
  Turns of_service;
  Turns of_sink;
  for (std::size_t repeat = 0; repeat < options.repeats; ++repeat) {
    of_sink.take(discard, sink_frames);
    of_service.take(ours, our_frames);
  }
  const Baseline limit = context.report(prefix + "receive and discard", of_sink.rates);
  context.report(prefix + socket_task_name(context), of_service.rates, limit);
  context.report(prefix + "busy while discarding", of_sink.cores, std::nullopt, "cores");
  context.report(prefix + "busy while reducing", of_service.cores, std::nullopt, "cores");
}

void measure_socket(const Context& context) {
  for (const std::size_t links : context.options.links) {
    Loopback loopback(context, socket_task(context), links, {{"overload", "hold"}});
    DiscardSink discard(context.workload.frames(), links);
    compare_with_discarding(context, fmt::format("{} link{}: ", links, links == 1 ? "" : "s"), loopback,
                            [&](std::uint64_t frames) { return discard.rate(frames); });
  }
}

void measure_lossless(const Context& context) {
  const std::size_t links = std::ranges::max(context.options.links);
  const double seconds = 4 * context.options.seconds;
  Loopback loopback(context, socket_task(context), links, {{"overload", "hold"}});
  const auto flat_out = [&](std::uint64_t frames) { return complete_rate(loopback, frames); };
  // A backlog that grows would overflow any buffer in the end, so the patterns must keep pace with the frames.
  const auto keeps_pace = [&](double rate) {
    const Trial trial = loopback.run(frames_in(seconds, rate), rate);
    return trial.lost == 0 && trial.rate >= 0.98 * rate;
  };
  constexpr int most_steps = 20;
  double rate = flat_out(frames_in(seconds, rough_rate(flat_out, seconds)));
  for (int step = 0; step < most_steps; ++step, rate *= 0.93) {
    if (!keeps_pace(rate)) continue;
    context.report("without loss, " + socket_label(context, links), {rate});
    return;
  }
  context.report("without loss, " + socket_label(context, links), {0});
}

void measure_paced(const Context& context) {
  const Options& options = context.options;
  const std::size_t links = options.links.front();
  Loopback loopback(context, socket_task(context), links, {{"overload", "shed"}});
  Trial trial = loopback.run(frames_in(options.duration, options.rate), options.rate);
  context.report("paced, " + socket_label(context, links), {trial.rate}, Baseline{"the rate asked for", options.rate});
  context.report(fmt::format("paced: lost in {:g} s", options.duration), {static_cast<double>(trial.lost)},
                 std::nullopt, "frames");
  StageTimes& times = trial.times;
  if (times.latencies.empty()) return;
  for (const auto& [name, share] : {std::pair{"median", 0.5}, {"99th percentile", 0.99}, {"longest", 1.0}}) {
    context.report(fmt::format("paced: latency, {}", name), {milliseconds_at(times.latencies, share)}, std::nullopt,
                   "ms");
  }
  // Otherwise there is no telling which frame is which.
  if (trial.heard.size() == times.arrivals.size()) {
    std::vector<double> delays;
    delays.reserve(trial.heard.size());
    for (std::size_t frame = 0; frame < trial.heard.size(); ++frame) {
      delays.push_back(std::chrono::duration<double>(trial.heard[frame] - times.arrivals[frame]).count());
    }
    for (const auto& [name, share] : {std::pair{"median", 0.5}, {"99th percentile", 0.99}}) {
      context.report(fmt::format("paced: heard, {}", name), {milliseconds_at(delays, share)}, std::nullopt, "ms");
    }
  }
  for (const auto& [name, stage] :
       {std::pair{"waiting", &times.waiting}, {"in the engine", &times.engine}, {"in all outputs", &times.delivery}}) {
    context.report(fmt::format("paced: median {}", name), {milliseconds_at(*stage, 0.5)}, std::nullopt, "ms");
  }
}

}  // namespace ringstream::bench
