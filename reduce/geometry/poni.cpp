#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "reduce/geometry/attenuation.hpp"
#include "reduce/geometry/detector.hpp"
#include "reduce/geometry/detector_models.hpp"
#include "reduce/geometry/geometry.hpp"
#include "reduce/geometry/poni_fields.hpp"

namespace ringstream {
namespace {

std::optional<double> finite_poni_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Gives the fields their types and meanings.
class PoniReader {
 public:
  explicit PoniReader(std::string_view text) : fields_(read_poni_fields(text)) {}

  [[nodiscard]] Geometry geometry() const {
    if (number("poni_version").value_or(1) > 3) refuse("poni_version", "at most version 3");
    const std::string_view distance_key = find("distance") == nullptr && find("dist") != nullptr ? "dist" : "distance";
    Geometry result{.distance = required(length(distance_key, 1e4), "Distance"),
                    .poni1 = required(number("poni1"), "Poni1"),
                    .poni2 = required(number("poni2"), "Poni2")};
    result.detector = detector();
    result.rot1 = rotation("rot1");
    result.rot2 = rotation("rot2");
    result.rot3 = rotation("rot3");
    if (number("wavelength").value_or(0) != 0) result.wavelength = length("wavelength", 1e-5);
    // It is the last line of version 3.
    if (number("poni_version") == 3 && result.detector.sensor && find("parallax") == nullptr) {
      throw InputError("no Parallax, so the file seems cut short: expected 'Parallax: True' or 'False' in version 3");
    }
    result.parallax = flag("parallax");
    if (result.parallax) check_parallax(result);
    return result;
  }

 private:
  [[nodiscard]] const PoniField* find(std::string_view key) const {
    const auto found = fields_.find(key);
    return found == fields_.end() ? nullptr : &found->second;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const {
    throw InputError("{} is '{:.60}': expected {}", find(key)->label, find(key)->value, expected);
  }

  static double required(std::optional<double> value, std::string_view name) {
    if (!value) throw InputError("no {0}: expected a pyFAI calibration, with a line such as '{0}: 0.1'", name);
    return *value;
  }

  [[nodiscard]] std::optional<double> number(std::string_view key) const {
    const PoniField* field = find(key);
    if (field == nullptr) return std::nullopt;
    const std::optional<double> value = finite_poni_number(field->value);
    if (!value) refuse(key, "a number, with a decimal point and no unit");
    return value;
  }

  /// `limit` catches a length that was given in micrometres or ångströms.
  [[nodiscard]] std::optional<double> length(std::string_view key, double limit) const {
    const std::optional<double> value = number(key);
    if (value && (*value <= 0 || *value > limit)) {
      refuse(key, fmt::format("a length in metres, above 0 and at most {}", limit));
    }
    return value;
  }

  [[nodiscard]] double rotation(std::string_view key) const {
    const std::optional<double> angle = number(key);
    if (!angle) {
      throw InputError(
          "no Rot{0}, so the file seems cut short: expected all three rotations, with 'Rot{0}: 0' for none",
          key.back());
    }
    return *angle;
  }

  [[nodiscard]] bool flag(std::string_view key) const {
    if (find(key) == nullptr) return false;
    const std::string value = fold_name(find(key)->value);
    if (value != "true" && value != "false") refuse(key, "True or False");
    return value == "true";
  }

  /// "[rows, columns]", or one number for both.
  [[nodiscard]] std::optional<Shape> shape(std::string_view key) const {
    if (find(key) == nullptr) return std::nullopt;
    std::string_view text = find(key)->value;
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    const auto count = [&](std::string_view part) {
      const double value = finite_poni_number(part).value_or(0);
      if (value < 1 || value > 1e6 || value != std::floor(value)) refuse(key, "[rows, columns], from 1 to a million");
      return static_cast<std::size_t>(value);
    };
    const std::size_t comma = text.find(',');
    const Shape result{.rows = count(text.substr(0, comma)),
                       .columns = count(comma == std::string_view::npos ? text : text.substr(comma + 1))};
    if (result.pixels() > max_frame_pixels) refuse(key, fmt::format("at most {} pixels", max_frame_pixels));
    return result;
  }

  void refuse_distortions() const {
    for (const std::string_view key : {"splinefile", "detector_config.splinefile", "detector_config.x_offset_file",
                                       "detector_config.y_offset_file"}) {
      const PoniField* field = find(key);
      if (field == nullptr || field->value.empty()) continue;
      throw InputError("{} names '{}': a spline or other distortion map is not supported, only pixels on a flat grid",
                       field->label, field->value);
    }
  }

  [[nodiscard]] Detector detector() const {
    refuse_distortions();
    constexpr double largest_pixel = 0.02;
    const std::string name = find("detector") != nullptr ? find("detector")->value : "Detector";
    // A newer block, appended to a version 1 file, leaves the old pixel size behind.
    if (find("detector_config") == nullptr) {
      return configure_detector(name, {.pixel_height = length("pixelsize1", largest_pixel),
                                       .pixel_width = length("pixelsize2", largest_pixel)});
    }
    Detector result = configure_detector(name, {.pixel_height = length("detector_config.pixel1", largest_pixel),
                                                .pixel_width = length("detector_config.pixel2", largest_pixel),
                                                .unbinned_shape = shape("detector_config.max_shape"),
                                                .module = shape("detector_config.module_size"),
                                                .binning = shape("detector_config.binning")});
    const auto [smaller, larger] = std::minmax(result.pixel_height, result.pixel_width);
    if (smaller == 0 || larger > largest_pixel) {
      refuse("detector_config.binning", fmt::format("binned pixels above 0 and of at most {} m", largest_pixel));
    }
    const double orientation = number("detector_config.orientation").value_or(0);
    if (orientation < 0 || orientation > 4 || orientation != std::floor(orientation)) {
      refuse("detector_config.orientation", "1, 2, 3 or 4");
    }
    if (orientation != 0) result.orientation = static_cast<int>(orientation);
    if (const PoniField* material = find("detector_config.sensor.material")) {
      constexpr std::string_view thickness = "detector_config.sensor.thickness";
      result.sensor = Sensor{.material = material->value};
      if (number(thickness).value_or(0) != 0) result.sensor->thickness = length(thickness, 0.1);
    }
    return result;
  }

  static void check_parallax(const Geometry& geometry) {
    if (!geometry.detector.sensor) {
      throw InputError(
          R"(Parallax needs the sensor: expected "sensor": {{"material": "Si", "thickness": 0.00045}} or the like in )"
          "Detector_config");
    }
    if (!geometry.wavelength) throw InputError("Parallax needs the Wavelength, which decides the depth of absorption");
    attenuation_per_metre(geometry.detector.sensor->material, *geometry.wavelength);
  }

  PoniFields fields_;
};

std::string format_detector_config(const Detector& detector) {
  const DetectorModel* model = find_detector_model(detector.name);
  // A reader takes the binning from the pixel size, and so must the shape that is written.
  const Shape binning = configure_detector(detector.name, {.pixel_height = detector.pixel_height,
                                                           .pixel_width = detector.pixel_width,
                                                           .unbinned_shape = Shape{max_frame_pixels, max_frame_pixels}})
                            .binning;
  std::string config = fmt::format(R"({{"pixel1": {}, "pixel2": {}, "orientation": {})", detector.pixel_height,
                                   detector.pixel_width, detector.orientation);
  if (detector.shape && (model == nullptr || binning != detector.binning ||
                         *detector.shape != Shape{.rows = model->shape.rows / binning.rows,
                                                  .columns = model->shape.columns / binning.columns})) {
    config += fmt::format(R"(, "max_shape": [{}, {}])", detector.shape->rows * binning.rows,
                          detector.shape->columns * binning.columns);
  }
  if (detector.modules && model != nullptr && model->modules != nullptr &&
      detector.modules->module != model->modules->module) {
    config +=
        fmt::format(R"(, "module_size": [{}, {}])", detector.modules->module.rows, detector.modules->module.columns);
  }
  if (detector.sensor) {
    config += R"(, "sensor": {"material": )" +
              nlohmann::json(detector.sensor->material).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    if (detector.sensor->thickness) config += fmt::format(R"(, "thickness": {})", *detector.sensor->thickness);
    config += '}';
  }
  return config + '}';
}

}  // namespace

Geometry parse_poni(std::string_view text, std::string_view origin) {
  try {
    return PoniReader(text).geometry();
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
}

std::string format_poni(const Geometry& geometry) {
  std::string text = fmt::format(
      "poni_version: {}\nDetector: {}\nDetector_config: {}\nDistance: {}\nPoni1: {}\nPoni2: {}\nRot1: {}\nRot2: {}\n"
      "Rot3: {}\n",
      geometry.parallax ? "3" : "2.1", geometry.detector.name, format_detector_config(geometry.detector),
      geometry.distance, geometry.poni1, geometry.poni2, geometry.rot1, geometry.rot2, geometry.rot3);
  if (geometry.wavelength) text += fmt::format("Wavelength: {}\n", *geometry.wavelength);
  if (geometry.parallax) text += "Parallax: True\n";
  return text;
}

}  // namespace ringstream
