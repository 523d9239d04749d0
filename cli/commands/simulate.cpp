#include <array>
#include <fstream>
#include <limits>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "simulate/replay.hpp"
#include "simulate/simulated_simplon.hpp"
#include "storage/frames/frame_file.hpp"
#include "storage/recording/recording.hpp"

namespace ringstream::cli {
namespace {

constexpr std::int64_t any_count = std::numeric_limits<std::int64_t>::max();

/// Sends the series with this number.
using SeriesPlayer = std::function<SendReport(SimulatedDetector&, std::uint64_t, const std::stop_token&)>;

std::optional<Codec> read_wire_codec(const SettingsTable& settings, StreamVersion version) {
  const bool v1 = version == StreamVersion::v1;
  const std::array codecs{Codec::bitshuffle_lz4, v1 ? Codec::lz4_block : Codec::lz4_hdf5, Codec::raw,
                          Codec::bitshuffle_zstd};
  const auto index = settings.choice("codec", {"bslz4", "lz4", "raw", "bszstd"});
  if (!index) return std::nullopt;
  if (v1 && codecs.at(*index) == Codec::bitshuffle_zstd) settings.refuse("codec", "bslz4, lz4 or raw in Stream V1");
  return codecs.at(*index);
}

ReplayOptions read_replay_options(const SettingsTable& settings, StreamVersion version) {
  const ReplayOptions options{.rate = settings.text("rate") == "max" ? 0.0 : settings.number("rate"),
                              .frames = settings.integer("frames", 1, any_count),
                              .codec = read_wire_codec(settings, version),
                              .convert = settings.has("stream")};
  if (options.rate && options.rate != 0 && options.rate < 1e-3) settings.refuse("rate", "at least 0.001, or max");
  return options;
}

/// A calibration is hard to come by, so only one that a simulation wrote is replaced unasked.
void write_simulated_poni(const std::string& path, const Geometry& geometry, bool overwrite) {
  constexpr std::string_view mark = "# Written by ringstream simulate";
  std::string first_line;
  if (!overwrite && std::getline(std::ifstream(path), first_line) && first_line != mark) {
    throw InputError("{} exists and is not from a simulation; choose another name, or replace it with --overwrite",
                     path);
  }
  std::ofstream file(path);
  file << mark << '\n' << format_poni(geometry);
  file.close();
  if (!file) throw InputError("cannot write {}: {}", path, system_error_text(errno));
}

/// A player gives `header` what it knows of the detector.
SeriesPlayer synthetic_player(const SettingsTable& settings, const ReplayOptions& replay, SeriesHeader& header) {
  constexpr std::array types{DataType::uint16, DataType::uint8, DataType::uint32, DataType::int32, DataType::float32};
  const SeriesOptions series{.frames = replay.frames.value_or(1000), .rate = replay.rate.value_or(100)};
  SyntheticOptions options;
  options.model = settings.text("model").value_or(options.model);
  options.workload = parse_workload(settings.text("workload").value_or("medium"));
  options.type = types.at(settings.choice("dtype", {"uint16", "uint8", "uint32", "int32", "float32"}).value_or(0));
  options.codec = replay.codec.value_or(options.codec);
  options.count = std::min<std::uint64_t>(series.frames, settings.integer("cycle", 1, 10'000).value_or(options.count));
  options.seed = settings.integer("seed", 0, any_count).value_or(options.seed);

  SyntheticFrames frames = make_synthetic_frames(options);
  header = frames.header;
  if (const auto path = settings.text("write_poni")) {
    write_simulated_poni(*path, frames.geometry, settings.boolean("overwrite").value_or(false));
  }
  return [frames = std::move(frames), series](SimulatedDetector& detector, std::uint64_t number, const auto& stop) {
    return detector.send_series(frames, {.number = number, .frames = series.frames, .rate = series.rate}, stop);
  };
}

SeriesPlayer file_player(const SettingsTable& settings, const std::string& location, const ReplayOptions& options,
                         SeriesHeader& header) {
  for (const std::string_view key : {"model", "workload", "dtype", "cycle", "seed", "write_poni"}) {
    if (settings.has(key)) throw InputError("{} is for made-up frames; it cannot go with a file", settings.where(key));
  }
  if (is_recording(location)) {
    if (options.codec && !options.convert) throw InputError("--codec converts a recording, and so needs --stream");
    std::ignore = RecordingReader(location);
    return [=](SimulatedDetector& detector, std::uint64_t, const auto& stop) {
      return replay_recording(location, detector, options, stop);
    };
  }
  const auto file = std::make_shared<const FrameFile>(location);
  header = *file->header();
  for (const std::string& warning : file->warnings()) log::warning("{}", warning);
  return [=](SimulatedDetector& detector, std::uint64_t number, const auto& stop) {
    return replay_frames(*file, detector, number, options, stop);
  };
}

int run_simulate(const Invocation& invocation) {
  const SettingsTable& settings = invocation.settings;
  const std::vector<std::string>& files = invocation.operands;
  if (files.size() > 1) throw InputError("{} files were given; expected at most one", files.size());
  DetectorOptions options;
  options.endpoint = settings.text("bind").value_or(options.endpoint);
  options.version = static_cast<StreamVersion>(settings.choice("stream", {"v1", "v2"}).value_or(0));
  options.drop_every = settings.integer("drop_every", 2, any_count).value_or(0);
  options.links = settings.integer("links", 1, 64).value_or(1);
  options.header_detail = static_cast<HeaderDetail>(
      settings.choice("header_detail", {"none", "basic", "all"}).value_or(files.empty() ? 1 : 2));
  const auto series = static_cast<std::uint64_t>(settings.integer("series", 0, any_count).value_or(1));
  const std::chrono::duration<double> pause(settings.number("pause").value_or(0));
  if (pause.count() < 0 || pause.count() > 1e6) settings.refuse("pause", "from 0 to 1000000 seconds");
  const ReplayOptions replay = read_replay_options(settings, options.version);

  const std::stop_token stop = stop_on_signal();
  SimulatedDetector detector(options);
  SeriesHeader header;
  const SeriesPlayer play =
      files.empty() ? synthetic_player(settings, replay, header) : file_player(settings, files[0], replay, header);
  std::optional<SimulatedSimplon> api;
  if (const auto address = settings.text("http")) api.emplace(*address, header, options.version == StreamVersion::v2);
  fmt::print("sending on {}\n", detector.endpoint());
  if (api) fmt::print("SIMPLON API on {}; waiting for the stream to be switched on\n", api->address());
  std::fflush(stdout);

  bool whole = true;
  for (std::uint64_t number = 1; !stop.stop_requested(); ++number) {
    if (api) api->arm_when_enabled(stop);
    const SendReport sent = play(detector, number, stop);
    if (api) api->count_dropped(sent.skipped + sent.dropped);
    const double seconds = std::max(sent.seconds, 1e-6);
    fmt::print("sent {} frames in {:.2f} s: {:.1f} frames/s, {:.1f} MB/s\n", sent.frames, sent.seconds,
               static_cast<double>(sent.frames) / seconds, static_cast<double>(sent.bytes) / 1e6 / seconds);
    std::fflush(stdout);
    whole = whole && sent.skipped == 0;
    if (number == series || sent.frames == 0 || wait_for_stop(stop, pause)) break;
  }
  detector.flush(stop);
  return whole ? exit_done : exit_failed;
}

Command describe_simulate() {
  using Kind = SettingKey::Kind;
  return {
      .name = "simulate",
      .summary = "Play a detector: send made-up frames, a recording or an HDF5 file",
      .examples =
          "  ringstream simulate --model Eiger2_1M --rate 50 --series 0 --write-poni sim.poni\n"
          "  ringstream serve --source tcp://127.0.0.1:9999 --poni sim.poni\n"
          "  ringstream simulate --stream v2 --workload dense --rate max --frames 20000 --links 4\n"
          "  ringstream simulate scan.rsr\n"
          "  ringstream simulate scan_master.h5 --stream v2 --rate 500",
      .keys = {{"bind", Kind::value, "ENDPOINT", "Where readers connect (default tcp://127.0.0.1:9999)"},
               {"http", Kind::value, "HOST:PORT", "Serve the SIMPLON API, and send only once it enables the stream"},
               {"drop_every", Kind::value, "N", "Drop every Nth frame, and count it as a detector does"},
               {"stream", Kind::value, "v1|v2", "The stream version (default v1; a recording's own)"},
               {"rate", Kind::value, "HZ|max", "Frames a second (default 100; a file's own pace)"},
               {"frames", Kind::value, "N", "Frames in a series (default 1000; all of a file)"},
               {"series", Kind::value, "N", "Series to send, or times to replay; 0 goes on until Ctrl-C (default 1)"},
               {"pause", Kind::value, "S", "Seconds between series (default 0)"},
               {"links", Kind::value, "N", "Wait for N connections before starting (default 1)"},
               {"codec", Kind::value, "NAME", "bslz4, lz4, raw, or in V2 bszstd (default bslz4)"},
               {"header_detail", Kind::value, "LEVEL",
                "none, basic, or all to send the mask (default basic; files all)"},
               {"model", Kind::value, "NAME", "The detector, by pyFAI's name (default Eiger2_4M)"},
               {"workload", Kind::value, "NAME",
                "sparse, medium or dense: 0.01, 1 or 30 counts a pixel (default medium)"},
               {"dtype", Kind::value, "TYPE", "uint8, uint16, uint32, int32 or float32 (default uint16)"},
               {"cycle", Kind::value, "N", "Different frames from cold to hot, sent forth and back (default 16)"},
               {"seed", Kind::value, "N", "For the counting noise (default 1)"},
               {"write_poni", Kind::path, "FILE", "Write the calibration that fits the frames"},
               {"overwrite", Kind::boolean, "", "Let --write-poni replace a file that no simulation wrote"}},
      .operand_name = "FILE",
      .operand_help = "A recording, or an HDF5 file as FILE[::DATASET], to send instead of made-up frames",
      .run = run_simulate};
}

const Registration simulate_registration(describe_simulate);

}  // namespace
}  // namespace ringstream::cli
