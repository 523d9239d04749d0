#include "simulate/scene_player.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <ranges>

#include "protocol/text.hpp"
#include "simulate/counting_noise.hpp"

namespace ringstream {
namespace {

// clang-format off
constexpr SettingKey scene_key_list[] = {
    {.name = "scene", .kind = SettingKey::Kind::values, .value_name = scene_names,
     .help = "Play a measurement whose truth is known, with its values; repeat it for a series of each"},
    {.name = "flux", .kind = SettingKey::Kind::number, .value_name = "FACTOR", .help = "Multiplies a scene's beam",
     .preset = "1", .bounds = {1e-3, 1e4}},
    {.name = "bubbles", .value_name = "FRAME,...|none", .help = "The frames of the scene saxs that have a bubble",
     .preset = "7,13"},
    {.name = "beam_lost", .value_name = "FRAME,...|none", .help = "Frames with a thousandth of the beam",
     .preset = "none"},
    {.name = "grid", .value_name = "COLUMNSxROWS", .help = "The points of the scene raster", .preset = "16x12"},
    {.name = "snake", .kind = SettingKey::Kind::boolean, .help = "Scan every second row of the raster backwards"},
    {.name = "values", .kind = SettingKey::Kind::choice, .value_name = "image|messages|log",
     .help = "Send a scene's values in its images, or as a message for each frame, or the temperature as a timed log",
     .preset = "image"},
    {.name = "values_bind", .value_name = "ENDPOINT", .help = "Where --values-source connects for messages or a log",
     .preset = "tcp://127.0.0.1:5601"},
    {.name = "log_rate", .kind = SettingKey::Kind::number, .value_name = "HZ", .help = "Readings a second in a log",
     .if_unset = "0.37 of the frames' rate", .bounds = {1e-3, 1e5}},
    {.name = "write_log", .kind = SettingKey::Kind::path, .value_name = "FILE.csv",
     .help = "Write the temperature as a log with times"},
    {.name = "write_truth", .kind = SettingKey::Kind::path, .value_name = "FILE",
     .help = "Write the true curve of a small-angle scene, in 1/cm"},
};
// clang-format on

std::set<std::uint64_t> read_scene_frames(const SettingsTable& settings, std::string_view key, std::uint64_t frames) {
  const auto text = settings.get<std::string>(key);
  std::set<std::uint64_t> listed;
  if (text == "none") return listed;
  for (const auto word : std::views::split(text, ',')) {
    const auto frame = text_as_number<std::uint64_t>(std::string_view(word.begin(), word.end()));
    if (!frame || (*frame >= frames && settings.has(key))) {
      settings.refuse(key, fmt::format("frames from 0 to {} with commas between, or none", frames - 1));
    }
    listed.insert(*frame);
  }
  return listed;
}

Scene read_scene(const SettingsTable& settings, const std::string& name) {
  const std::vector<std::string_view> names = SettingKey{.choices = scene_names}.choice_words();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("there is no scene '{}'; expected {}", name, scene_names);
  Scene scene{.kind = static_cast<SceneKind>(found - names.begin()),
              .flux = settings.get<double>("flux"),
              .grid = read_columns_by_rows(settings, "grid"),
              .snake = settings.get<bool>("snake")};
  if (scene.kind == SceneKind::heating) scene.frames = 101;
  if (scene.kind == SceneKind::raster) scene.frames = scene.grid.pixels();
  if (settings.has("frames")) scene.frames = settings.get<std::uint64_t>("frames");
  if (scene.kind == SceneKind::saxs) scene.bubbles = read_scene_frames(settings, "bubbles", scene.frames);
  scene.beam_lost = read_scene_frames(settings, "beam_lost", scene.frames);
  return scene;
}

std::vector<Scene> read_scenes(const SettingsTable& settings) {
  std::vector<Scene> scenes;
  for (const std::string& name : settings.texts("scene")) scenes.push_back(read_scene(settings, name));
  if (scenes.empty()) settings.refuse("scene", scene_names);
  const auto needs = [&](std::string_view key, bool is_there, std::string_view what) {
    if (settings.has(key) && !is_there) throw InputError("{} needs {}", settings.where(key), what);
  };
  const auto has = [&](SceneKind kind) { return std::ranges::count(scenes, kind, &Scene::kind) > 0; };
  const auto route = settings.get<std::string>("values");
  needs("bubbles", has(SceneKind::saxs), "--scene saxs");
  for (const char* key : {"grid", "snake"}) needs(key, has(SceneKind::raster), "--scene raster");
  needs("write_truth", scenes.size() == 1 && scenes.front().is_small_angle(), "one small-angle scene");
  needs("values_bind", route != "image", "--values messages or --values log");
  needs("log_rate", route == "log" || settings.has("write_log"), "--values log or --write-log");
  if (const auto to = settings.text("to"); to && route != "image") {
    throw InputError("{} is for streams; it cannot go with --to", settings.where("values"));
  }
  if (std::ranges::any_of(scenes, [&](const Scene& scene) { return scene.q_max() != scenes.front().q_max(); })) {
    settings.refuse("scene", "scenes of one geometry: heating and raster have another than the rest, and so has film");
  }
  return scenes;
}

void write_scene_truth(const Scene& scene, const std::string& path, bool overwrite) {
  std::ofstream file = open_simulated_text(path, overwrite);
  file << "# q_nm^-1 I sigma\n";
  for (int point = 0; point <= 700; ++point) {
    const double q = scene.q_max() * point / 700;
    file << fmt::format("{:.4f} {:.8e} 0\n", q, scene.true_intensity(q));
  }
  file.close();
  if (!file) throw InputError("cannot write {}: {}", path, system_error_text(errno));
}

nlohmann::json stated_values_as_json(std::span<const StatedValue> values) {
  nlohmann::json message{{"values", nlohmann::json::object()}, {"units", nlohmann::json::object()}};
  for (const StatedValue& value : values) {
    message["values"][value.name] = value.number;
    if (!value.unit.empty()) message["units"][value.name] = value.unit;
  }
  return message;
}

}  // namespace

std::span<const SettingKey> scene_keys() { return scene_key_list; }

std::ofstream open_simulated_text(const std::string& path, bool overwrite) {
  constexpr std::string_view mark = "# Written by ringstream simulate";
  std::string first_line;
  if (!overwrite && std::getline(std::ifstream(path), first_line) && first_line != mark) {
    throw InputError("{} exists and is not from a simulation; choose another name, or replace it with --overwrite",
                     path);
  }
  std::ofstream file(path);
  if (!(file << mark << '\n')) throw InputError("cannot write {}: {}", path, system_error_text(errno));
  return file;
}

ScenePlayer::ScenePlayer(const SettingsTable& settings, const SyntheticOptions& detector, double rate)
    : scenes_(read_scenes(settings)),
      seed_(detector.seed),
      rate_(rate),
      route_(settings.get<Route>("values")),
      log_period_(1 / settings.find<double>("log_rate").value_or(0.37 / simulated_frame_time(rate))),
      camera_(detector, scenes_.front()) {
  const bool overwrite = settings.get<bool>("overwrite");
  if (route_ != Route::image) socket_ = std::make_unique<PushSocket>(settings.get<std::string>("values_bind"), 1);
  if (const auto path = settings.text("write_truth")) write_scene_truth(scenes_.front(), *path, overwrite);
  if (const auto path = settings.text("write_log")) {
    log_file_ = open_simulated_text(*path, overwrite);
    *log_file_ << "time,temperature (K)\n";
  }
}

void ScenePlayer::send_values(const std::string& json, const std::stop_token& stop) {
  const Buffer message = Buffer::copy_of(bytes_of(json));
  socket_->send({&message, 1}, stop);
}

/// Up to the first reading after that frame, so that the frame need not wait for it.
void ScenePlayer::log_temperature(const Scene& scene, double began, std::uint64_t frame, const std::stop_token& stop) {
  const double frame_time = simulated_frame_time(rate_);
  while (readings_ == 0 || last_reading_ < began + static_cast<double>(frame + 1) * frame_time) {
    const double time = last_reading_ = began + static_cast<double>(readings_++) * log_period_;
    const StatedValue reading{"temperature", scene.temperature((time - began) / frame_time - 0.5), "K"};
    if (log_file_ && !(*log_file_ << fmt::format("{},{}\n", time, reading.number) << std::flush)) {
      throw IoError("cannot write the log: {}", system_error_text(errno));
    }
    if (route_ != Route::log) continue;
    nlohmann::json message = stated_values_as_json({&reading, 1});
    message["time"] = time;
    send_values(message.dump(), stop);
  }
}

SendReport ScenePlayer::play(SimulatedDetector& detector, std::uint64_t number, const std::stop_token& stop) {
  const std::size_t turn = (number - 1) % scenes_.size();
  const Scene& scene = scenes_[turn];
  // A scene has the same noise whatever others are played with it, and new noise each time that it comes again.
  const auto times = [&](std::size_t among) -> std::uint64_t {
    return std::ranges::count(std::span(scenes_).first(among), scene.kind, &Scene::kind);
  };
  const std::uint64_t repeat = (number - 1) / scenes_.size() * times(scenes_.size()) + times(turn);
  const std::uint64_t seed = scramble(scramble(seed_) + static_cast<std::uint64_t>(scene.kind)) + repeat;

  const auto make_frame = [&](std::uint64_t frame, OutgoingImage& image) {
    image.add_channel({}, camera_.format(), camera_.expose(scene, frame, seed));
    image.sample = scene.sample();
    image.values = scene.values(frame);
    if (route_ == Route::log)
      std::erase_if(image.values, [](const auto& value) { return value.name == "temperature"; });
    nlohmann::json values = stated_values_as_json(image.values);
    if (route_ == Route::messages) {
      values["series"] = number;
      values["frame"] = frame;
      send_values(values.dump(), stop);
    } else {
      image.message.user_data_json = values.dump();
    }
    if (route_ == Route::log || log_file_) log_temperature(scene, image.series_began, frame, stop);
    return true;
  };
  readings_ = 0;
  if (socket_) socket_->wait_for_reader(stop);
  detector.output().wait_for_reader(stop);
  // A stream's date is in whole milliseconds.
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const double began = (std::floor(std::max(now.count(), last_reading_) * 1e3) + 1) / 1e3;
  SeriesHeader header = camera_.header();
  header.user_data_json = nlohmann::json{{"sample", scene.sample()}}.dump();
  return detector.send_series(std::move(header), make_frame,
                              {.number = number, .frames = scene.frames, .rate = rate_, .began = began}, stop);
}

void ScenePlayer::flush(const std::stop_token& stop) {
  if (socket_) socket_->flush(stop);
}

}  // namespace ringstream
