#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>

#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "client/watch/watcher.hpp"
#include "core/descriptor.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/engine_choice.hpp"
#include "protocol/topics.hpp"
#include "server/service.hpp"
#include "simulate/scene_camera.hpp"
#include "simulate/simulated_detector.hpp"
#include "simulate/stream_output.hpp"
#include "transport/message_memory.hpp"

namespace ringstream::cli {
namespace {

/// The simulated detector's calibration, in a file for as long as this lives.
class DemoCalibration {
 public:
  explicit DemoCalibration(const Geometry& geometry)
      : path_(std::filesystem::temp_directory_path() / "ringstream-demo-XXXXXX.poni") {
    const Descriptor file(mkstemps(path_.data(), 5));
    if (!file.valid()) throw IoError("cannot make {}: {}", path_, system_error_text(errno));
    std::ofstream(path_) << format_poni(geometry);
  }
  ~DemoCalibration() { unlink(path_.c_str()); }
  DemoCalibration(const DemoCalibration&) = delete;
  DemoCalibration& operator=(const DemoCalibration&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

bool loopback_port_is_free(std::uint16_t port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

/// On the service's default ports where they are free, and else on any.
std::unique_ptr<Service> start_demo_service(const SettingsTable& flags, const std::string& source,
                                            const std::string& poni) {
  const auto start = [&](bool default_publish, bool default_http) {
    // The simulated beam is unpolarized.
    nlohmann::json settings{{"source", source}, {"poni", poni}, {"cake", "300x36"}, {"polarization", 0}};
    settings["errors"] = "counting";
    settings["statistics"] = true;
    settings["reductions"]["ceria_220"] = {{"peak", {30.2, 35}}, {"bins", 60}};
    settings["reductions"]["ceria"] = {{"space_group", "Fm-3m"}, {"cell", 5.4117}};
    settings["reductions"]["iron"] = {{"space_group", "Im-3m"}, {"cell", 2.8665}};
    if (!default_publish) settings["publish"] = "tcp://127.0.0.1:*";
    if (!default_http) settings["http"] = "127.0.0.1:0";
    for (const char* key : {"device", "threads", "publish", "http"}) {
      if (const auto value = flags.text(key)) settings[key] = *value;
    }
    return std::make_unique<Service>(SettingsTable::from_json(settings, service_keys()));
  };
  try {
    return start(loopback_port_is_free(5600), loopback_port_is_free(8600));
  } catch (const IoError&) {
    // Another program may have taken a port since it was tried.
    return start(false, false);
  }
}

/// The heating run, with the workload's mean count. It takes at most 20 steps a second, and the frames of one step are
/// the same, so that making them does not limit the rate.
Scene demo_scene(Workload workload, std::uint64_t frames, double rate) {
  const auto steps = static_cast<std::uint64_t>(static_cast<double>(frames) * std::min(20 / rate, 1.0));
  Scene scene{.kind = SceneKind::heating, .frames = std::max<std::uint64_t>(steps, 1)};
  const std::vector<double> counts = scene.counts(0, 0.1, 1000);
  constexpr double means[] = {0.01, 1, 30};
  scene.flux = means[static_cast<std::size_t>(workload)] * 1000 / std::accumulate(counts.begin(), counts.end(), 0.0);
  return scene;
}

std::uint64_t send_demo_series(SimulatedDetector& detector, SceneCamera& camera, const Scene& scene,
                               const SeriesOptions& series, const std::stop_token& stop) {
  std::optional<std::uint64_t> exposed;
  Buffer chunk;
  const auto make_frame = [&](std::uint64_t frame, OutgoingImage& image) {
    const auto step = static_cast<std::uint64_t>(static_cast<double>(frame) * static_cast<double>(scene.frames) /
                                                 static_cast<double>(series.frames));
    if (std::exchange(exposed, step) != step) chunk = camera.expose(scene, step, series.number);
    image.add_channel({}, camera.format(), chunk);
    const double kelvin = scene.temperature(static_cast<double>(step));
    image.message.user_data_json =
        nlohmann::json{{"values", {{"temperature", kelvin}}}, {"units", {{"temperature", "K"}}}}.dump();
    return true;
  };
  return detector.send_series(camera.header(), make_frame, series, stop).frames;
}

/// Sends a number of series, or one after another without end, on a thread of its own.
class DemoBeam {
 public:
  DemoBeam(SimulatedDetector& detector, SceneCamera& camera, const Scene& scene, SeriesOptions each,
           std::optional<std::uint64_t> series)
      : sent_(std::async(std::launch::async,
                         [&detector, &camera, scene, each, series, stop = stop_.get_token()]() mutable {
                           std::uint64_t sent = 0;
                           for (; !stop.stop_requested() && (!series || each.number <= *series); ++each.number) {
                             sent += send_demo_series(detector, camera, scene, each, stop);
                           }
                           return sent;
                         })) {}
  ~DemoBeam() { stop_.request_stop(); }
  DemoBeam(const DemoBeam&) = delete;
  DemoBeam& operator=(const DemoBeam&) = delete;

  /// Returns how many frames were sent.
  std::uint64_t finish() {
    stop_.request_stop();
    return sent_.get();
  }

 private:
  std::stop_source stop_;
  std::future<std::uint64_t> sent_;
};

/// The newest cells of the two phases, in words.
class DemoCells {
 public:
  explicit DemoCells(const std::string& endpoint)
      : subscriber_(endpoint, {.topics = {live_topic("ceria"), live_topic("iron")}}) {}

  std::string text() {
    for (const Received& received : subscriber_.receive_newest(std::chrono::milliseconds(0))) {
      const auto* cells = std::get_if<Patterns>(&received.message.body);
      const Array* lengths = cells == nullptr ? nullptr : find_array(*cells, "a");
      if (lengths == nullptr || frame_count(*cells) == 0) continue;
      const double length = values_of(*lengths, frame_count(*cells) - 1).front();
      (cells->name == "iron" ? iron_ : ceria_) = std::isnan(length) ? "absent" : fmt::format("a = {:.4f} Å", length);
    }
    return fmt::format("CeO2 {}  iron {}", ceria_, iron_);
  }

 private:
  Subscriber subscriber_;
  std::string ceria_ = "-";
  std::string iron_ = "-";
};

void await_demo_frames(const Service& service, std::uint64_t sent) {
  for (int tries = 0; tries < 500 && service.status().counts.received < sent; ++tries) {
    wait_for_stop({}, std::chrono::milliseconds(10));
  }
}

int run_demo(const Invocation& invocation) {
  const SettingsTable& flags = invocation.settings;
  const auto seconds = flags.find<double>("seconds");
  const auto rate = flags.get<double>("rate");
  const std::stop_token stop = stop_on_signal();
  keep_freed_memory();

  const auto length = static_cast<std::uint64_t>(std::ceil(seconds.value_or(10) * rate));
  const Scene scene = demo_scene(parse_workload(flags.get<std::string>("workload")), length, rate);
  SceneCamera camera({.model = flags.get<std::string>("model")}, scene);
  const DemoCalibration calibration(camera.geometry());
  SimulatedDetector detector(open_stream_output({.endpoint = "tcp://127.0.0.1:*", .version = StreamVersion::v2}));
  const std::unique_ptr<Service> service = start_demo_service(flags, detector.endpoint(), calibration.path());
  const std::string addresses = fmt::format("http://{}/  {}", service->http_address(), service->publish_endpoint());
  fmt::print("A simulated {} sees CeO2 being heated and iron appear, at {:g} frames a second.\n",
             camera.geometry().detector.name, rate);
  fmt::print("Live view: http://{}/\nPatterns: {}\n", service->http_address(), service->publish_endpoint());
  std::fflush(stdout);

  const bool drawing = watch::can_draw();
  // Routine log lines would tear the picture.
  if (drawing) log::set_level(log::Level::error);
  DemoCells cells(service->publish_endpoint());
  watch::Watcher watcher({.endpoint = service->publish_endpoint(),
                          .format = drawing ? watch::Format::screen : watch::Format::text,
                          .footer = addresses,
                          .remark = [&cells] { return cells.text(); }});
  // Lets the subscription arrive before the series starts.
  wait_for_stop(stop, std::chrono::milliseconds(50));
  // A timed run is one whole series, and is given a little longer to see its end.
  const auto series = seconds ? std::optional<std::uint64_t>(1) : std::nullopt;
  DemoBeam beam(detector, camera, scene, {.frames = length, .rate = rate}, series);
  watch::Seen seen =
      watcher.run({.seconds = seconds ? std::optional(*seconds + 1) : std::nullopt, .series = series}, stop);
  const std::uint64_t sent = beam.finish();
  await_demo_frames(*service, sent);
  service->stop();
  // On a busy machine a short run can be over before its first pattern is out.
  if (seen.frames == 0 && sent > 0) seen = watcher.run({.seconds = 1, .frames = 1}, {});

  const FrameCounts counts = service->status().counts;
  fmt::print("{} frames sent, {} reduced, {} rejected, {} dropped\n", sent, counts.reduced, counts.rejected,
             counts.dropped);
  if (seen.frames == 0) throw Error("no pattern was seen");
  if (counts.reduced != sent)
    throw Error("{} of {} frames were not reduced; try a lower --rate", sent - counts.reduced, sent);
  return exit_done;
}

Command describe_demo() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "seconds", .kind = number, .value_name = "N", .help = "Send one series of N seconds, then end",
       .if_unset = "series of 10 s until Ctrl-C", .bounds = {0, 1e9, true}, .unit = "seconds"},
      {.name = "model", .kind = value, .value_name = "NAME", .help = "The detector, by pyFAI's name",
       .preset = "Eiger2_1M"},
      {.name = "workload", .kind = value, .value_name = "sparse|medium|dense",
       .help = "How many counts the frames have", .preset = "medium"},
      {.name = "rate", .kind = number, .value_name = "HZ", .help = "Frames a second", .preset = "20",
       .bounds = {0.1, 1e6}, .unit = "frames a second"},
      {.name = "publish", .kind = value, .value_name = "ENDPOINT", .help = "Where subscribers connect",
       .if_unset = "tcp://127.0.0.1:5600 if free"},
      {.name = "http", .kind = value, .value_name = "HOST:PORT", .help = "Where HTTP is served",
       .if_unset = "127.0.0.1:8600 if free"},
  };
  // clang-format on
  return {.name = "demo",
          .summary = "Run a simulated Eiger, the service and a display together",
          .examples =
              "  ringstream demo\n"
              "  ringstream demo --seconds 10\n"
              "  ringstream demo --model Eiger2_4M --rate 500 --device cuda",
          .keys = joined_keys({own, engine_keys()}),
          .run = run_demo};
}

const Registration demo_registration(describe_demo);

}  // namespace
}  // namespace ringstream::cli
