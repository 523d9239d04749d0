#include <nlohmann/json.hpp>

#include <fstream>
#include <sstream>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "simulate/replay.hpp"
#include "simulate/scene_player.hpp"
#include "simulate/simulated_simplon.hpp"
#include "storage/frames/frame_file.hpp"
#include "storage/recording/recording.hpp"

namespace ringstream::cli {
namespace {

/// Sends the series with this number.
using SeriesPlayer = std::function<SendReport(SimulatedDetector&, std::uint64_t, const std::stop_token&)>;

/// 0 is as fast as they are taken.
double read_frame_rate(const SettingsTable& settings) {
  const double rate = settings.text("rate") == "max" ? 0 : settings.get<double>("rate");
  if (rate != 0 && rate < 1e-3) settings.refuse("rate", "at least 0.001, or max");
  return rate;
}

/// What is not set stays as the file has it.
ReplayOptions read_replay_options(const SettingsTable& settings) {
  ReplayOptions options{.recode = settings.has("codec"), .convert = settings.has("stream")};
  if (settings.has("rate")) options.rate = read_frame_rate(settings);
  if (settings.has("frames")) options.frames = settings.get<std::uint64_t>("frames");
  return options;
}

/// A calibration is hard to come by, so only one that a simulation wrote is replaced unasked.
void write_simulated_poni(const std::string& path, const Geometry& geometry, bool overwrite) {
  std::ofstream file = open_simulated_text(path, overwrite);
  file << format_poni(geometry);
  file.close();
  if (!file) throw InputError("cannot write {}: {}", path, system_error_text(errno));
}

/// Empty unless a motor is to be played.
std::function<StatedValue(std::uint64_t)> read_simulated_scan(const SettingsTable& settings) {
  const std::optional<std::string> text = settings.text("scan");
  if (!text) return {};
  const std::size_t equals = text->find('=');
  std::istringstream numbers(text->substr(equals + 1));
  double start = 0;
  double step = 0;
  std::int64_t frames = 1;
  bool sound = numbers >> start && numbers.get() == ':' && numbers >> step;
  if (sound && !numbers.eof()) sound = numbers.get() == ':' && numbers >> frames && numbers.eof();
  if (!sound || frames < 1 || equals == 0 || equals == std::string::npos) {
    settings.refuse("scan", "NAME=START:STEP or NAME=START:STEP:FRAMES, such as tth=10:0.5:20");
  }
  return [name = text->substr(0, equals), start, step, frames](std::uint64_t frame) {
    const std::uint64_t steps = frame / static_cast<std::uint64_t>(frames);
    return StatedValue{name, start + step * static_cast<double>(steps)};
  };
}

void refuse_simulator_keys(const SettingsTable& settings, std::initializer_list<std::string_view> keys,
                           std::string_view reason) {
  for (const std::string_view key : keys) {
    if (settings.has(key)) throw InputError("{} {}", settings.where(key), reason);
  }
}

SyntheticOptions read_simulated_detector(const SettingsTable& settings, const std::string& usual_model,
                                         DataType usual_type, Codec codec) {
  if (settings.has("model")) refuse_simulator_keys(settings, {"pixels"}, "cannot go with --model");
  return {.model = settings.text("model").value_or(usual_model),
          .shape = settings.has("pixels") ? std::optional(read_columns_by_rows(settings, "pixels")) : std::nullopt,
          .type = settings.has("dtype") ? parse_data_type(settings.get<std::string>("dtype")).value() : usual_type,
          .codec = codec,
          .seed = settings.get<std::uint64_t>("seed")};
}

std::shared_ptr<ScenePlayer> open_scenes(const SettingsTable& settings, const FrameOutput::Traits& output) {
  refuse_simulator_keys(settings, {"workload", "cycle", "scan"}, "cannot go with --scene");
  // Sixteen bits do not hold a strong beam's counts.
  const DataType type = output.usual_type == DataType::uint16 ? DataType::uint32 : DataType::int32;
  auto scenes = std::make_shared<ScenePlayer>(
      settings, read_simulated_detector(settings, "Pilatus300k", type, output.codec), read_frame_rate(settings));
  if (const auto path = settings.text("write_poni")) {
    write_simulated_poni(*path, scenes->camera().geometry(), settings.get<bool>("overwrite"));
  }
  return scenes;
}

/// A player gives `header` what it knows of the detector.
SeriesPlayer synthetic_player(const SettingsTable& settings, const FrameOutput::Traits& output, SeriesHeader& header) {
  const SeriesOptions series{.frames = settings.get<std::uint64_t>("frames"),
                             .rate = read_frame_rate(settings),
                             .value = read_simulated_scan(settings)};
  SyntheticOptions options = read_simulated_detector(settings, output.usual_model, output.usual_type, output.codec);
  options.workload = parse_workload(settings.get<std::string>("workload"));
  options.count = std::min(series.frames, settings.get<std::uint64_t>("cycle"));
  SyntheticFrames frames = make_synthetic_frames(options);
  header = frames.header;
  if (const auto path = settings.text("write_poni")) {
    write_simulated_poni(*path, frames.geometry, settings.get<bool>("overwrite"));
  }
  return [frames = std::move(frames), series](SimulatedDetector& detector, std::uint64_t number, const auto& stop) {
    SeriesOptions numbered = series;
    numbered.number = number;
    return detector.send_series(frames, numbered, stop);
  };
}

SeriesPlayer file_player(const SettingsTable& settings, const std::string& location, const ReplayOptions& options,
                         SeriesHeader& header) {
  if (is_recording(location)) {
    if (options.recode && !options.convert && !settings.has("to")) {
      throw InputError("--codec converts a recording, and so needs --stream");
    }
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

void check_replayed_files(const SettingsTable& settings, std::span<const std::string> files) {
  if (files.empty()) return;
  if (files.size() > 1) throw InputError("{} files were given; expected at most one", files.size());
  refuse_simulator_keys(settings,
                        {"model", "pixels", "workload", "dtype", "cycle", "seed", "scan", "write_poni", "scene"},
                        "is for made-up frames; it cannot go with a file");
  if (const auto to = settings.text("to"); to && (to->ends_with(".h5") || to->ends_with(".nxs"))) {
    throw InputError("--to {} is for made-up frames; it cannot go with a file", *to);
  }
}

int run_simulate(const Invocation& invocation) {
  const std::vector<std::string>& files = invocation.operands;
  const SettingsTable settings =
      files.empty() ? invocation.settings
                    : invocation.settings.over({{"header_detail", "all"}}, {{"header_detail", "the file"}});
  check_replayed_files(settings, files);
  const std::size_t scene_count = settings.texts("scene").size();
  for (const SettingKey& key : scene_keys()) {
    if (scene_count == 0) refuse_simulator_keys(settings, {key.name}, "needs --scene");
  }
  const auto series = scene_count > 0 && !settings.has("series") ? scene_count : settings.get<std::uint64_t>("series");
  const auto pause = settings.get<std::chrono::duration<double>>("pause");
  const ReplayOptions replay = read_replay_options(settings);
  const std::uint64_t drop_every = settings.find<std::uint64_t>("drop_every").value_or(0);

  const std::stop_token stop = stop_on_signal();
  SimulatedDetector detector(open_frame_output(settings), drop_every);
  const FrameOutput::Traits& output = detector.output().traits();
  SeriesHeader header;
  const std::shared_ptr<ScenePlayer> scenes = scene_count > 0 ? open_scenes(settings, output) : nullptr;
  SeriesPlayer play;
  if (scenes) {
    header = scenes->camera().header();
    play = std::bind_front(&ScenePlayer::play, scenes);
  } else {
    play = files.empty() ? synthetic_player(settings, output, header) : file_player(settings, files[0], replay, header);
  }
  std::optional<SimulatedSimplon> api;
  if (const auto address = settings.text("http")) api.emplace(*address, header, output.stream == StreamVersion::v2);
  fmt::print("sending on {}\n", detector.endpoint());
  if (scenes && !scenes->values_endpoint().empty()) fmt::print("values on {}\n", scenes->values_endpoint());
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
  detector.output().flush(stop);
  if (scenes) scenes->flush(stop);
  return whole ? exit_done : exit_failed;
}

Command describe_simulate() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "to", .kind = value, .value_name = "FILE.h5|folder:PATH|pva://CHANNEL",
       .help = "Write an HDF5 file or files into a folder, or serve an EPICS channel", .if_unset = "a stream on --bind"},
      {.name = "format", .kind = choice, .value_name = "cbf|tiff|edf", .help = "Of the files in a folder",
       .preset = "cbf"},
      {.name = "bind", .kind = value, .value_name = "ENDPOINT",
       .help = "Where readers connect, in both versions; * as the port chooses a free one",
       .preset = "tcp://127.0.0.1:9999",
       .manual = "Where readers connect, in both versions; `*` as the port chooses a free one"},
      {.name = "http", .kind = value, .value_name = "HOST:PORT",
       .help = "Serve the SIMPLON API, and send only once it enables the stream",
       .manual = "Serve the SIMPLON routes that [`serve --detector`](control.md#the-detector) uses. Each series then "
                 "waits until the stream is switched on, as `serve --enable-stream` does. `header_detail` is stored "
                 "there, but the flag decides"},
      {.name = "drop_every", .kind = integer, .value_name = "N",
       .help = "Drop every Nth frame, and count it as a detector does", .bounds = {2},
       .manual = "Leave out every Nth frame, except of a recording. `status/dropped` has the count once the series "
                 "has ended"},
      {.name = "stream", .kind = choice, .value_name = "v1|v2|maxiv|jungfraujoch", .help = "The kind of stream",
       .preset = "v1", .if_unset = "a recording's own", .manual = "The [kind of stream](sources.md#detector-streams)"},
      {.name = "rate", .kind = number, .value_name = "HZ|max", .help = "Frames a second", .preset = "100",
       .if_unset = "a file's own pace"},
      {.name = "frames", .kind = integer, .value_name = "N", .help = "Frames in a series", .preset = "1000",
       .if_unset = "all of a file or a scene", .bounds = {1}},
      {.name = "series", .kind = integer, .value_name = "N",
       .help = "Series to send, or times to replay; 0 goes on until Ctrl-C", .preset = "1",
       .if_unset = "one for each scene", .bounds = {0}},
      {.name = "pause", .kind = number, .value_name = "S", .help = "Seconds between series", .preset = "0",
       .bounds = {0, 1e6}, .unit = "seconds"},
      {.name = "links", .kind = integer, .value_name = "N",
       .help = "Connections to wait for before starting; each gets a sending thread", .preset = "1", .bounds = {1, 64}},
      {.name = "codec", .kind = choice, .value_name = "bslz4|lz4|raw|bszstd",
       .help = "The compression; bszstd only in V2 and Jungfraujoch's stream", .preset = "bslz4"},
      {.name = "header_detail", .kind = choice, .value_name = "none|basic|all",
       .help = "How much a header holds; all includes the mask",
       .preset = "basic", .if_unset = "all for a file"},
      {.name = "model", .kind = value, .value_name = "NAME", .help = "Any detector of fixed size, by pyFAI's name",
       .preset = "Eiger2_4M", .if_unset = "Pilatus1M in a folder, Pilatus300k for a scene"},
      {.name = "pixels", .kind = value, .value_name = "COLUMNSxROWS",
       .help = "In place of a model: one sensor with that many pixels of 172 µm"},
      {.name = "workload", .kind = value, .value_name = "sparse|medium|dense", .help = "0.01, 1 or 30 counts a pixel",
       .preset = "medium"},
      {.name = "dtype", .kind = choice, .value_name = "uint8|uint16|uint32|int16|int32|float32",
       .help = "The pixels' type", .preset = "uint16", .if_unset = "int32 in a folder, 32 bits for a scene"},
      {.name = "cycle", .kind = integer, .value_name = "N",
       .help = "Different frames from cold to hot, sent forth and back", .preset = "16", .bounds = {1, 10'000}},
      {.name = "seed", .kind = integer, .value_name = "N", .help = "For the counting noise", .preset = "1",
       .bounds = {0}},
      {.name = "scan", .kind = value, .value_name = "NAME=START:STEP[:FRAMES]",
       .help = "Send a beamline value in each image, which takes a step every FRAMES frames; the rings do not follow"},
      {.name = "write_poni", .kind = path, .value_name = "FILE", .help = "Write the calibration that fits the frames"},
      {.name = "overwrite", .kind = boolean, .help = "Replace an HDF5 file, and text files that no simulation wrote"},
  };
  // clang-format on
  return {.name = "simulate",
          .summary = "Play a detector: send made-up frames, a recording or an HDF5 file",
          .examples =
              "  ringstream simulate --model Eiger2_1M --rate 50 --series 0 --write-poni sim.poni\n"
              "  ringstream serve --source tcp://127.0.0.1:9999 --poni sim.poni\n"
              "  ringstream simulate --stream v2 --workload dense --rate max --frames 20000 --links 4\n"
              "  ringstream simulate --to folder:rehearsal --rate 5 --frames 100\n"
              "  ringstream simulate --scene buffer --scene saxs --rate 10\n"
              "  ringstream simulate --scene heating --to heating.h5 --write-poni sim.poni --write-log log.csv\n"
              "  ringstream simulate scan.rsr\n"
              "  ringstream simulate scan_master.h5 --stream v2 --rate 500",
          .keys = joined_keys({own, scene_keys()}),
          .operand_name = "FILE",
          .operand_help = "A recording, or an HDF5 file as FILE[::DATASET], to send instead of made-up frames",
          .run = run_simulate};
}

const Registration simulate_registration(describe_simulate);

}  // namespace
}  // namespace ringstream::cli
