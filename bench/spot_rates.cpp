// The search for spots, from chunks in host memory to lists with their angles.

#include <nlohmann/json.hpp>

#include <array>

#include "bench/timed_series.hpp"

namespace ringstream::bench {

void measure_spots(const Context& context) {
  const auto timed = [&](const nlohmann::json& settings) {
    return TimedSeries(context.engine, context.workload.frames(), pattern_request_with(context, settings),
                       [](std::uint64_t /*frame*/) { return NamedNumbers(); });
  };
  const nlohmann::json with_pattern{{"reductions", {{"hits", {{"spots", true}}}}}};
  nlohmann::json alone = with_pattern;
  alone.update({{"radial", false}, {"bins", nullptr}, {"polarization", nullptr}});
  std::array series{timed(nlohmann::json::object()), timed(alone), timed(with_pattern)};
  const std::vector<std::vector<double>> rates = rates_in_turns(series, context.options);
  series[1].check_last_spots();
  context.report("spots in a frame", {static_cast<double>(series[2].check_last_spots())}, std::nullopt, "spots");
  const Baseline plain = context.report("pipeline: a pattern without spots", rates[0]);
  context.report("pipeline: spots", rates[1], plain);
  context.report("pipeline: spots and a pattern", rates[2], plain);
}

}  // namespace ringstream::bench
