#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>

#include "bench/benchmark.hpp"
#include "cli/command.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/engine_choice.hpp"
#include "transport/message_memory.hpp"

namespace ringstream::cli {
namespace {

/// Repeated, or separated by commas.
std::vector<std::string> listed_words(const SettingsTable& settings, std::string_view key,
                                      const std::string& otherwise) {
  std::vector<std::string> words;
  for (const std::string& text : settings.has(key) ? settings.texts(key) : std::vector{otherwise}) {
    for (std::size_t start = 0; start <= text.size(); start += words.back().size() + 1) {
      words.push_back(text.substr(start, text.find(',', start) - start));
    }
  }
  return words;
}

double positive_setting(const SettingsTable& settings, std::string_view key, double otherwise) {
  const double value = settings.number(key).value_or(otherwise);
  if (value <= 0 || value > 1e6) settings.refuse(key, "a number above 0, up to a million");
  return value;
}

bench::Options read_bench_options(const SettingsTable& settings) {
  constexpr std::array types{DataType::uint16, DataType::uint8, DataType::uint32, DataType::int32};
  bench::Options options{.workloads = listed_words(settings, "workload", "sparse,medium,dense"),
                         .measurements = listed_words(settings, "measure", "engine,socket,lossless"),
                         .links = {}};
  const std::vector<std::string> known = bench::measurement_names();
  if (options.measurements == std::vector<std::string>{"all"}) options.measurements = known;
  for (const std::string& name : options.measurements) {
    if (std::ranges::count(known, name) == 0)
      settings.refuse("measure", fmt::format("all, or some of {}", fmt::join(known, ", ")));
  }
  for (const std::string& word : listed_words(settings, "links", "1,4")) {
    std::size_t& links = options.links.emplace_back();
    const char* const end = word.data() + word.size();
    if (std::from_chars(word.data(), end, links).ptr != end || links < 1 || links > 64) {
      settings.refuse("links", "numbers from 1 to 64");
    }
  }
  options.model = settings.text("model").value_or(options.model);
  options.type = types.at(settings.choice("dtype", {"uint16", "uint8", "uint32", "int32"}).value_or(0));
  options.device = settings.text("device").value_or(options.device);
  options.receiver = settings.choice("receiver", {"direct", "libzmq"}) == 1U ? "libzmq" : "direct";
  options.threads = settings.integer("threads", 0, 4096).value_or(0);
  options.bins = settings.integer("bins", 1, 1'000'000).value_or(options.bins);
  options.cake = settings.text("cake").value_or(options.cake);
  options.repeats = settings.integer("repeats", 1, 1000).value_or(options.repeats);
  options.seconds = positive_setting(settings, "seconds", options.seconds);
  options.rate = positive_setting(settings, "rate", options.rate);
  options.duration = positive_setting(settings, "duration", options.duration);
  return options;
}

int run_bench(const Invocation& invocation) {
  const bench::Options options = read_bench_options(invocation.settings);
  const auto json_path = invocation.settings.text("json");
  const bool json_to_stdout = json_path == "-";
  std::ofstream json_file;
  if (json_path && !json_to_stdout) {
    json_file.open(*json_path);
    if (!json_file) throw InputError("cannot write {}", *json_path);
  }

  keep_freed_memory();
  log::set_level(log::Level::warning);
  std::FILE* const table = json_to_stdout ? stderr : stdout;
  fmt::print(table, "{}\n", bench::table_heading());
  const bench::Report report = bench::run(options, [table](const bench::Figure& figure) {
    fmt::print(table, "{}\n", bench::table_row(figure));
    std::fflush(table);
  });
  fmt::print(table, "On {}, with {} cores. Timed results were checked.\n", report.device, report.cores);

  if (json_to_stdout) fmt::print("{}\n", bench::as_json(report, options));
  if (json_file.is_open() && !(json_file << bench::as_json(report, options) << '\n' << std::flush)) {
    throw IoError("cannot write {}", *json_path);
  }
  return exit_done;
}

Command bench_command() {
  constexpr auto value = SettingKey::Kind::value;
  constexpr auto values = SettingKey::Kind::values;
  Command command{
      .name = "bench",
      .summary = "Measure this machine's limits, and Ringstream's rates against them",
      .examples =
          "  ringstream bench\n"
          "  ringstream bench --measure all --workload medium,scan_master.h5 --json figures.json\n"
          "  ringstream bench --measure paced --model Eiger2_16M --workload medium --links 4 --rate 550 --duration 60",
      .keys = {{"measure", values, "NAMES",
                "all, or of engine, filters, cpu, socket, lossless, paced (default: engine,socket,lossless)"},
               {"workload", values, "NAMES",
                "sparse, medium, dense, or an HDF5 file of frames (default: the first three)"},
               {"model", value, "NAME", "The simulated detector (default: Eiger2_4M)"},
               {"dtype", value, "TYPE", "Its pixels: uint8, uint16, uint32 or int32 (default: uint16)"},
               {"bins", value, "N", "Of the pattern (default: 500)"},
               {"cake", value, "RxA", "The cake's bins (default: 500x36)"},
               {"receiver", value, "direct|libzmq", "How the service reads the detector (default: direct)"},
               {"links", values, "N,N", "Connections; lossless takes the most and paced the first (default: 1,4)"},
               {"seconds", value, "S", "Of each repetition (default: 0.5)"},
               {"repeats", value, "N", "Repetitions (default: 5)"},
               {"rate", value, "HZ", "Of the paced run (default: 500)"},
               {"duration", value, "S", "Of the paced run (default: 10)"},
               {"json", value, "FILE", "Also write the figures as JSON; - for standard output"}},
      .run = run_bench};
  command.add_keys(engine_keys());
  return command;
}

const Registration bench_registration(bench_command);

}  // namespace
}  // namespace ringstream::cli
