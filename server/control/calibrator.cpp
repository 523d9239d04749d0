#include "server/control/calibrator.hpp"

#include <nlohmann/json.hpp>

#include "calibration/report.hpp"
#include "calibration/settings.hpp"
#include "reduce/geometry/detector_models.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "server/json_bodies.hpp"
#include "server/live/detector_angles.hpp"
#include "storage/images/image_file.hpp"

namespace ringstream::control {
namespace {

constexpr std::size_t most_calibrant_frames = 20;
constexpr std::size_t most_calibrant_bytes = std::size_t{64} << 20U;
/// After a series' first frames. To keep each frame of a fast one would take the memory that arrivals go to out of the
/// processor's cache.
constexpr std::chrono::milliseconds calibrant_frame_interval{50};

/// A request names no file of the service's machine, so it brings the spacings of a .D file itself.
calibration::Calibrant take_calibrant(nlohmann::json& body) {
  const nlohmann::json given = body.value("calibrant", nlohmann::json());
  body.erase("calibrant");
  if (given.is_string()) return calibration::find_calibrant(given, false);
  if (!given.is_array() || !std::ranges::all_of(given, &nlohmann::json::is_number)) {
    throw InputError("calibrant is missing or unusable; expected a name such as CeO2, or a list of spacings");
  }
  return calibration::calibrant_of_spacings("the list of spacings", given);
}

std::span<const SettingKey> calibrate_route_keys() {
  static constexpr SettingKey apply[] = {{.name = "apply", .kind = SettingKey::Kind::boolean}};
  static const std::vector<SettingKey> keys = joined_keys({calibration::problem_keys(), apply});
  return keys;
}

nlohmann::json parse_calibration_body(const HttpRequest& request) {
  // Deeper values are dropped as they are read, since copying them would recurse without bound.
  return nlohmann::json::parse(
      request.body, [](int depth, auto /*event*/, auto& /*value*/) { return depth < 4; }, false);
}

void require_room_for_calibration(const ReductionRequest& in_force, bool has_own_wavelength) {
  if (!nlohmann::json::parse(in_force.poni_settings_json).empty()) {
    throw InputError(
        "the calibration in force brings settings, which would be lost with it: {}; give them as settings of their "
        "own, and set poni_settings to false",
        in_force.poni_settings_json);
  }
  if (in_force.wavelength && has_own_wavelength) {
    throw InputError("the settings give a wavelength, which would hold over the new calibration's; unset it first");
  }
}

/// A new calibration is for the frame as it is stored. Whether the masks then need `flip = masks` to stay as they are.
bool masks_must_stay_turned(const ReductionRequest& in_force) {
  if (in_force.flip_calibration) return true;
  // Without a calibration, Dioptas's masks are turned unasked.
  const nlohmann::json settings = nlohmann::json::parse(in_force.settings_json);
  if (in_force.geometry || settings["flip"] != "auto" || settings.contains("inverted_mask")) return false;
  const auto has_labels = [](const nlohmann::json& reduction) { return reduction.contains("labels"); };
  return settings.contains("mask") &&
         std::ranges::all_of(settings["mask"].get<std::vector<std::string>>(), is_dioptas_mask) &&
         std::ranges::none_of(settings.value("reductions", nlohmann::json::object()), has_labels);
}

}  // namespace

Calibrator::Calibrator(Controller& controller, std::size_t detector, std::size_t buffer_bytes)
    : controller_(controller), detector_(detector), most_bytes_(std::min(buffer_bytes / 16, most_calibrant_bytes)) {}

void Calibrator::begin(const SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  id_ = start.id;
  header_ = start.header ? start.header : std::make_shared<const SeriesHeader>();
  frames_.clear();
  offered_ = 0;
}

void Calibrator::offer(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  if (++offered_ > most_calibrant_frames &&
      frame.arrival.time - frames_.back().arrival.time < calibrant_frame_interval) {
    return;
  }
  const std::size_t room = std::clamp<std::size_t>(most_bytes_ / frame.held_bytes(), 1, most_calibrant_frames);
  while (frames_.size() >= room) frames_.pop_front();
  frames_.push_back({.info = {.number = frame.info.number},
                     .channels = {frame.channels.front()},
                     .storage = frame.storage,
                     .arrival = {frame.arrival.time}});
}

std::optional<live::ArrivedFrame> Calibrator::newest() const {
  const std::scoped_lock lock(mutex_);
  if (frames_.empty()) return std::nullopt;
  return live::ArrivedFrame{.id = id_, .header = header_, .frame = frames_.back()};
}

HttpResponse Calibrator::describe() const {
  const std::shared_ptr<const ReductionRequest> in_force = controller_.request(detector_);
  const std::optional<live::ArrivedFrame> last = newest();
  std::optional<double> wavelength = in_force->wavelength;
  std::optional<double> pixel_size;
  if (in_force->geometry) {
    if (!wavelength) wavelength = in_force->geometry->wavelength;
    pixel_size = in_force->geometry->detector.pixel_height;
  }
  nlohmann::json known{{"models", nlohmann::json::array()}};
  if (last) {
    const SeriesHeader& header = *last->header;
    if (!wavelength && header.wavelength > 0) wavelength = header.wavelength;
    if (!pixel_size && header.pixel_height > 0 && header.pixel_width > 0) pixel_size = header.pixel_height;
    for (const DetectorModel& model : detector_models()) {
      if (model.shape == last->frame.channels.front().format.shape) known["models"].push_back(model.name);
    }
  }
  for (const auto& calibrant : calibration::built_in_calibrants()) known["calibrants"].push_back(calibrant.name);
  known.update({{"wavelength", or_null(wavelength)}, {"pixel_size", or_null(pixel_size)}});
  return {.body = json_text(known)};
}

HttpResponse Calibrator::accept(const HttpRequest& request) {
  const nlohmann::json body = parse_calibration_body(request);
  if (!body.contains("poni") || !body["poni"].is_string()) throw InputError(R"(expected {{"poni": TEXT}})");
  const std::string text = body["poni"];
  const double wavelength = parse_poni(text, "the calibration").wavelength.value_or(0);
  const std::scoped_lock turn(turn_);
  const std::shared_ptr<const ReductionRequest> in_force = controller_.request(detector_);
  require_room_for_calibration(*in_force, std::abs(wavelength / in_force->wavelength.value_or(1) - 1) > 1e-9);
  const std::string table = in_force->detector.empty() ? "" : fmt::format("detectors.{}.", in_force->detector);
  const Json held = controller_.settings().held_patch;
  for (const char* key : {"poni", "flip"}) {
    if (find_path(held, table + key) == nullptr) continue;
    throw InputError("a change of {} is held for the next series; discard it in the settings first", key);
  }
  apply_poni(text, *in_force);
  return {.body = R"({"applied":true})"};
}

void Calibrator::apply_poni(const std::string& text, const ReductionRequest& in_force) {
  const auto make_patch = [&](const Controller::StoreFile& store) {
    Json table{{"poni", store("calibrated.poni", text)}};
    if (masks_must_stay_turned(in_force)) table["flip"] = "masks";
    return in_force.detector.empty() ? table : Json{{"detectors", {{in_force.detector, table}}}};
  };
  controller_.patch_with_files(make_patch, false);
}

HttpResponse Calibrator::answer(const HttpRequest& request) {
  nlohmann::json body = parse_calibration_body(request);
  if (!body.is_object()) throw InputError(R"(expected a JSON object such as {{"calibrant": "CeO2"}})");
  calibration::Calibrant calibrant = take_calibrant(body);
  const SettingsTable settings = SettingsTable::from_json(body, calibrate_route_keys());
  const bool apply = settings.get<bool>("apply");

  const std::scoped_lock turn(turn_);
  const std::shared_ptr<const ReductionRequest> in_force = controller_.request(detector_);
  if (apply) {
    require_room_for_calibration(
        *in_force, settings.has("wavelength") || settings.has("energy") || settings.get<bool>("refine_wavelength"));
  }
  std::unique_lock lock(mutex_);
  if (frames_.empty()) return error_response(409, "there is no frame yet; take a series of the calibrant first");
  const std::deque<Frame> frames = frames_;
  calibration::FrameSum sum{.header = *header_};
  lock.unlock();
  if (in_force->wavelength) sum.header.wavelength = in_force->wavelength;
  for (const Frame& frame : frames) sum.add(frame.channels.front(), *in_force);
  if (in_force->mask) sum.leave_out(upside_down_if(in_force->flip_rows, *in_force->mask.image), in_force->mask.origin);

  try {
    calibration::Calibration result = calibration::calibrate(
        calibration::state_problem(settings, std::move(calibrant), std::move(sum), in_force->geometry));
    // Rings say nothing of it, and cakes and the polarization would turn with it. The result is for the frame as it is
    // stored, where a turn that was stated for the frame upside down goes the other way.
    if (in_force->geometry) {
      const double rot3 = in_force->geometry->rot3;
      result.geometry.rot3 = in_force->flip_calibration ? 0 - rot3 : rot3;
    }
    if (apply) apply_poni(poni_text(result), *in_force);
    Json report = Json::parse(report_json(result));
    report.update({{"frames", frames.size()}, {"applied", apply}});
    report["plane"] = live::detector_plane_json(result.geometry, *result.geometry.detector.shape, false);
    return {.body = json_text(report)};
  } catch (const calibration::NotSure& doubt) {
    return error_response(422, doubt.what());
  }
}

}  // namespace ringstream::control
