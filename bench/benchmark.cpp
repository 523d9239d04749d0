#include "bench/benchmark.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "bench/measurements.hpp"
#include "core/version.hpp"
#include "pipeline/engine_choice.hpp"
#include "pipeline/engine_group.hpp"

namespace ringstream::bench {
namespace {

struct Measurement {
  const char* name;
  void (*measure)(const Context&);
};

constexpr std::array all_measurements{
    Measurement{"engine", measure_engine},     Measurement{"filters", measure_filters},
    Measurement{"cpu", measure_cpu},           Measurement{"socket", measure_socket},
    Measurement{"lossless", measure_lossless}, Measurement{"paced", measure_paced},
    Measurement{"files", measure_files},       Measurement{"pva", measure_pva},
    Measurement{"moving", measure_moving},     Measurement{"finishing", measure_finishing},
    Measurement{"answers", measure_answers},   Measurement{"spots", measure_spots},
    Measurement{"codecs", measure_codecs}};

}  // namespace

std::vector<std::string> measurement_names() {
  std::vector<std::string> names(all_measurements.size());
  std::ranges::transform(all_measurements, names.begin(), &Measurement::name);
  return names;
}

Report run(const Options& options, const std::function<void(const Figure&)>& progress) {
  const auto engine = choose_engine(options.device, options.threads).engine;
  Report report{.device = engine->device() + " (" + engine->description() + ")", .cores = available_cores()};
  const auto one_device = single_engine(engine);
  const auto on_figure = [&](const Figure& figure) { progress(report.figures.emplace_back(figure)); };
  for (const std::string& name : options.workloads) {
    const BenchWorkload workload(name, options);
    const Context context{options, workload, *one_device, on_figure};
    context.report("compressed frame", {workload.mean_chunk_bytes() / 1e6}, std::nullopt, "MB");
    for (const Measurement& measurement : all_measurements) {
      if (std::ranges::count(options.measurements, measurement.name) != 0) measurement.measure(context);
    }
  }
  return report;
}

std::string as_json(const Report& report, const Options& options) {
  auto figures = nlohmann::json::array();
  for (const Figure& figure : report.figures) {
    nlohmann::json& entry = figures.emplace_back(nlohmann::json{{"workload", figure.workload},
                                                                {"name", figure.name},
                                                                {"median", figure.value.median},
                                                                {"least", figure.value.least},
                                                                {"most", figure.value.most},
                                                                {"unit", figure.unit}});
    if (!figure.against) continue;
    entry["against"] = figure.against->name;
    entry["ratio"] = figure.value.median / figure.against->median;
  }
  const nlohmann::json document{{"version", version()},
                                {"device", report.device},
                                {"cores", report.cores},
                                {"model", options.model},
                                {"dtype", name_of(options.type)},
                                {"bins", options.bins},
                                {"cake", options.cake},
                                {"seconds", options.seconds},
                                {"receiver", options.receiver},
                                {"repeats", options.repeats},
                                {"figures", figures}};
  return document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace ringstream::bench
