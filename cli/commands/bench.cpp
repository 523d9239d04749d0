#include <fmt/ranges.h>

#include <algorithm>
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
std::vector<std::string> listed_words(const SettingsTable& settings, std::string_view key) {
  std::vector<std::string> words;
  for (const std::string& text :
       settings.has(key) ? settings.texts(key) : std::vector{settings.get<std::string>(key)}) {
    for (std::size_t start = 0; start <= text.size(); start += words.back().size() + 1) {
      words.push_back(text.substr(start, text.find(',', start) - start));
    }
  }
  return words;
}

bench::Options read_bench_options(const SettingsTable& settings) {
  bench::Options options{.workloads = listed_words(settings, "workload"),
                         .measurements = listed_words(settings, "measure"),
                         .model = settings.get<std::string>("model"),
                         .type = parse_data_type(settings.get<std::string>("dtype")).value(),
                         .device = settings.get<std::string>("device"),
                         .threads = settings.find<std::size_t>("threads").value_or(0),
                         .bins = settings.get<std::size_t>("bins"),
                         .cake = settings.get<std::string>("cake"),
                         .receiver = settings.get<std::string>("receiver"),
                         .seconds = settings.get<double>("seconds"),
                         .repeats = settings.get<std::size_t>("repeats"),
                         .rate = settings.get<double>("rate"),
                         .duration = settings.get<double>("duration"),
                         .folder = settings.text("folder").value_or("")};
  const std::vector<std::string> known = bench::measurement_names();
  if (options.measurements == std::vector<std::string>{"all"}) options.measurements = known;
  for (const std::string& name : options.measurements) {
    if (std::ranges::count(known, name) == 0)
      settings.refuse("measure", fmt::format("all, or some of {}", fmt::join(known, ", ")));
  }
  for (const std::string& word : listed_words(settings, "links")) {
    std::size_t& links = options.links.emplace_back();
    const char* const end = word.data() + word.size();
    if (std::from_chars(word.data(), end, links).ptr != end || links < 1 || links > 64) {
      settings.refuse("links", "numbers from 1 to 64");
    }
  }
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
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "measure", .kind = values, .value_name = "NAMES",
       .help = "all, or of engine, filters, codecs, cpu, socket, lossless, paced, files, pva, moving, finishing, "
               "answers, spots",
       .preset = "engine,socket,lossless"},
      {.name = "workload", .kind = values, .value_name = "NAMES",
       .help = "sparse, medium, dense, or an HDF5 file of frames", .preset = "sparse,medium,dense"},
      {.name = "model", .kind = value, .value_name = "NAME", .help = "The simulated detector", .preset = "Eiger2_4M"},
      {.name = "dtype", .kind = choice, .value_name = "uint8|uint16|uint32|int16|int32", .help = "Its pixels",
       .preset = "uint16"},
      {.name = "bins", .kind = integer, .value_name = "N", .help = "Of the pattern", .preset = "500",
       .bounds = {1, 1e6}},
      {.name = "cake", .kind = value, .value_name = "RxA", .help = "The cake's bins", .preset = "500x36"},
      {.name = "receiver", .kind = choice, .value_name = "direct|libzmq", .help = "How the service reads the detector",
       .preset = "direct"},
      {.name = "links", .kind = values, .value_name = "N,N",
       .help = "Connections; lossless takes the most and paced the first", .preset = "1,4"},
      {.name = "seconds", .kind = number, .value_name = "S", .help = "Of each repetition", .preset = "0.5",
       .bounds = {0, 1e6, true}, .unit = "seconds"},
      {.name = "repeats", .kind = integer, .value_name = "N", .help = "Repetitions", .preset = "5",
       .bounds = {1, 1000}},
      {.name = "rate", .kind = number, .value_name = "HZ", .help = "Of the paced run", .preset = "500",
       .bounds = {0, 1e6, true}, .unit = "Hz"},
      {.name = "duration", .kind = number, .value_name = "S", .help = "Of the paced run", .preset = "10",
       .bounds = {0, 1e6, true}, .unit = "seconds"},
      {.name = "folder", .kind = path, .value_name = "DIR", .help = "Where files writes its frames, and leaves them",
       .if_unset = "a temporary folder"},
      {.name = "json", .kind = value, .value_name = "FILE",
       .help = "Also write the figures as JSON; - for standard output"},
  };
  // clang-format on
  return {
      .name = "bench",
      .summary = "Measure this machine's limits, and Ringstream's rates against them",
      .examples =
          "  ringstream bench\n"
          "  ringstream bench --measure all --workload medium,scan_master.h5 --json figures.json\n"
          "  ringstream bench --measure paced --model Eiger2_16M --workload medium --links 4 --rate 550 --duration 60",
      .keys = joined_keys({own, engine_keys()}),
      .run = run_bench};
}

const Registration bench_registration(bench_command);

}  // namespace
}  // namespace ringstream::cli
