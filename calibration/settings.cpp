#include "calibration/settings.hpp"

#include <fmt/ranges.h>

#include <filesystem>

#include "calibration/report.hpp"
#include "core/text_file.hpp"
#include "reduce/geometry/detector_files.hpp"
#include "reduce/geometry/detector_models.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "storage/images/image_file.hpp"
#include "storage/nexus/new_file.hpp"

namespace ringstream::calibration {
namespace {

/// hc, in keV times metres.
constexpr double energy_times_wavelength = 12.398419843320026e-10;

double read_wavelength(const SettingsTable& settings, const SeriesHeader& header,
                       const std::optional<Geometry>& known) {
  if (settings.has("wavelength") && settings.has("energy"))
    settings.fail("energy", "give the wavelength or the energy, not both");
  if (const auto energy = settings.find<double>("energy")) return energy_times_wavelength / *energy;
  if (const auto wavelength = settings.find<double>("wavelength")) return *wavelength;
  const double in_header = header.wavelength.value_or(0);
  const double earlier = known ? known->wavelength.value_or(0) : 0;
  if (in_header > 0 && earlier > 0 && std::abs(in_header / earlier - 1) > 0.005) {
    throw InputError(
        "the frame's header has a wavelength of {:.5g} m and the earlier calibration {:.5g} m; say which holds with "
        "--wavelength or --energy",
        in_header, earlier);
  }
  if (earlier > 0) return earlier;
  if (in_header > 0) return in_header;
  throw InputError("the frame comes with no wavelength; give --wavelength in metres or --energy in keV");
}

void require_even_grid(const Detector& detector) {
  if (!detector.positions && detector.files.empty()) return;
  throw InputError("the pixels of {} are placed one by one or by a file; only an even grid can be calibrated",
                   detector.name);
}

/// Fitted as an even grid, its larger pixels where chips meet would pass for a shorter distance and a tilt.
void refuse_likeness_of_uneven(const Detector& detector, Shape frame) {
  const std::string_view model = uneven_model_like(frame, detector.pixel_width);
  if (model.empty()) return;
  throw InputError(
      "the frame has the shape and the pixel size of the {}, whose pixels lie on no even grid and cannot be "
      "calibrated; if yours do, say so with an earlier calibration that has 'Detector: Detector'",
      model);
}

/// For `--start`.
class NoDetectorFiles final : public DetectorFileReader {
 public:
  DetectorFile find(std::string_view /*role*/, const std::string& name) override {
    throw InputError(
        "its pixels are placed by '{}', and only an even grid can be calibrated; use a frame that is corrected for "
        "the distortion, with --pixel-size in place of --start",
        name);
  }
  std::shared_ptr<const StoredDetector> read_detector(const DetectorFile& /*file*/) override { return nullptr; }
  Image<double> read_offsets(const DetectorFile& /*file*/) override { return {}; }
};

/// Such a detector takes a frame of any binning, and a wrong pixel size would only show as a wrong distance.
void check_pixel_of_shapeless(const Detector& detector, const SeriesHeader& header) {
  if (detector.shape) return;
  for (const auto& [stated, own] : {std::pair{header.pixel_height.value_or(0), detector.pixel_height},
                                    std::pair{header.pixel_width.value_or(0), detector.pixel_width}}) {
    if (stated <= 0 || std::abs(stated / own - 1) < 0.01) continue;
    throw InputError(
        "the frame's header has pixels of {:.5g} m and the earlier calibration {:.5g} m; say which holds with "
        "--pixel-size",
        stated, own);
  }
}

/// "Pilatus1M or PilatusCdTe1M"; empty if no model makes such frames.
std::string models_of_shape(Shape frame) {
  std::vector<std::string_view> names;
  for (const DetectorModel& model : detector_models()) {
    if (model.shape == frame) names.push_back(model.name);
  }
  return fmt::to_string(fmt::join(names, " or "));
}

Detector read_model(const SettingsTable& settings, const std::string& model, Shape frame) {
  const std::string fitting = models_of_shape(frame);
  const std::string advice = fitting.empty() ? "" : fmt::format(". The frame has the shape of the {}", fitting);
  Detector named;
  try {
    named = find_detector(model);
  } catch (const InputError& error) {
    settings.fail("model", fmt::format("{}: {}{}", settings.where("model"), error.what(), advice));
  }
  if (!named.shape) {
    settings.fail("model", fmt::format("the {} has several pixel sizes; give --pixel-size in its place", named.name));
  }
  if (*named.shape != frame) {
    settings.fail(
        "model",
        fmt::format("the frame has {}, but the {} has {}{}", to_string(frame), named.name, to_string(*named.shape),
                    advice.empty() ? "; for a region or a binned frame, give --pixel-size" : advice));
  }
  return named;
}

Detector read_detector(const SettingsTable& settings, SeriesHeader header, Shape frame,
                       const std::optional<Geometry>& known) {
  const std::optional<double> pixel = settings.find<double>("pixel_size");
  if (const auto model = settings.find<std::string>("model")) {
    if (pixel) settings.fail("pixel_size", "give the model or the pixel size, not both");
    return read_model(settings, *model, frame);
  }
  if (pixel) {
    header.pixel_height = header.pixel_width = pixel;
  } else if (known) {
    check_pixel_of_shapeless(known->detector, header);
    return known->detector;
  } else if (!(header.pixel_height > 0 && header.pixel_width > 0)) {
    // Both at once, so that a frame without a header is not refused twice.
    const bool has_wavelength = settings.has("wavelength") || settings.has("energy") || header.wavelength > 0;
    const std::string fitting = models_of_shape(frame);
    throw InputError(
        "the frame comes with no pixel size; give --model, such as {}, or --pixel-size in metres{}",
        fitting.empty() ? "Pilatus1M" : fitting,
        has_wavelength ? "" : ". It has no wavelength either; give --energy in keV or --wavelength in metres");
  }
  // Only the detector is wanted of the header, so any place will do for it.
  header.distance = header.beam_row = header.beam_column = 1;
  header.pose.reset();
  header.geometry_error.clear();
  return geometry_from_header(header, frame).detector;
}

/// A frame that was converted has its gaps as rows and columns of one value, which would pass for edges of rings.
void leave_out_dead_lines(Image<float>& image) {
  const auto [rows, columns] = image.shape;
  std::vector<bool> row_lives(rows);
  std::vector<bool> column_lives(columns);
  std::size_t lit = 0;
  for (std::size_t pixel = 0; pixel < image.values.size(); ++pixel) {
    if (!(image.values[pixel] > 0)) continue;
    row_lives[pixel / columns] = column_lives[pixel % columns] = true;
    ++lit;
  }
  // In a faint frame a whole row can be empty by chance.
  if (lit < image.values.size() / 4) return;
  for (std::size_t pixel = 0; pixel < image.values.size(); ++pixel) {
    if (!row_lives[pixel / columns] || !column_lives[pixel % columns]) image.values[pixel] = NAN;
  }
}

Mask read_mask(const std::string& location) {
  const Image<double> image = read_image(location, ImageUse::mask);
  Mask mask(image.shape);
  std::ranges::transform(image.values, mask.values.begin(), [](double value) { return value != 0; });
  return upside_down_if(is_dioptas_mask(location), std::move(mask));
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  const auto whole = [](const std::string& path) { return std::filesystem::absolute(path).lexically_normal(); };
  return std::filesystem::equivalent(one, other, ignored) || whole(one) == whole(other);
}

/// Before the work, so that a refusal leaves no file behind and an earlier calibration as it was.
void check_outputs(const SettingsTable& settings, std::span<const std::string> inputs) {
  std::vector<std::string> taken = settings.texts("mask");
  taken.insert(taken.end(), inputs.begin(), inputs.end());
  taken.push_back(settings.get<std::string>("calibrant"));
  // Only a new calibration may replace the earlier one.
  if (const auto start = settings.text("start"), plot = settings.text("plot");
      start && plot && is_same_file(*start, *plot)) {
    settings.fail("plot", *plot + " is an input");
  }
  for (const char* key : {"output", "plot"}) {
    const std::optional<std::string> path = settings.text(key);
    if (!path) continue;
    const auto is_it = [&](const std::string& other) { return is_same_file(*path, other.substr(0, other.find("::"))); };
    if (std::ranges::any_of(taken, is_it)) settings.fail(key, *path + " is an input, or the other output");
    taken.push_back(*path);
    std::error_code ignored;
    if (!std::filesystem::is_directory(std::filesystem::absolute(*path).parent_path(), ignored)) {
      settings.fail(key, fmt::format("cannot create {}: its folder does not exist", *path));
    }
    if (std::filesystem::exists(*path, ignored) && !settings.get<bool>("overwrite")) {
      settings.fail(key, *path + " exists; choose another name, or pass --overwrite");
    }
  }
}

void write_whole(const std::string& path, std::string_view contents, bool overwrite) {
  NewFile file = NewFile::create(path, overwrite);
  try {
    file.write(0, std::as_bytes(std::span(contents)));
    file.close();
  } catch (const IoError&) {
    file.remove();
    throw;
  }
}

}  // namespace

std::span<const SettingKey> problem_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "calibrant", .kind = value, .value_name = "NAME|FILE.D",
       .help = "CeO2, LaB6, Si, Al2O3, Cr2O3, Ni, Au, AgBh, or a file of spacings in angstroms", .only_once = true},
      {.name = "wavelength", .kind = number, .value_name = "METRES", .help = "The wavelength in metres, or with a unit, as 0.4A",
       .if_unset = "the frame's", .bounds = {1e-12, 1e-8}, .unit = "metres"},
      {.name = "energy", .kind = number, .value_name = "KEV", .help = "The energy in keV, in place of the wavelength",
       .bounds = {0.1, 1000}, .unit = "keV"},
      {.name = "model", .kind = value, .value_name = "NAME", .help = "The detector, by pyFAI's name",
       .if_unset = "the frame's"},
      {.name = "pixel_size", .kind = number, .value_name = "METRES",
       .help = "The pixel size in metres, in place of a model", .bounds = {1e-7, 0.02}, .unit = "metres"},
      {.name = "distance", .kind = number, .value_name = "METRES",
       .help = "The distance in metres, within 5 %, to the detector's plane", .bounds = {1e-3, 50}, .unit = "metres"},
      {.name = "refine_wavelength", .kind = boolean, .help = "Fit the wavelength too"},
  };
  // clang-format on
  return keys;
}

std::span<const SettingKey> command_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey files[] = {
      {.name = "mask", .kind = paths, .value_name = "FILE", .help = "An image whose pixels that are not zero are left out"},
      {.name = "start", .kind = path, .value_name = "PONI",
       .help = "An earlier calibration, for its detector, its wavelength and a first guess"},
      {.name = "output", .kind = path, .value_name = "FILE", .help = "The PONI file to write"},
      {.name = "plot", .kind = path, .value_name = "FILE", .help = "A PNG file of the rings drawn over the frame"},
      {.name = "overwrite", .kind = boolean, .help = "Replace those files if they exist"},
  };
  // clang-format on
  static const std::vector<SettingKey> keys = joined_keys({problem_keys(), files});
  return keys;
}

Problem state_problem(const SettingsTable& settings, Calibrant calibrant, FrameSum sum,
                      const std::optional<Geometry>& known) {
  const Shape shape = sum.image.shape;
  Problem problem{.detector = read_detector(settings, sum.header, shape, known),
                  .calibrant = std::move(calibrant),
                  .wavelength = read_wavelength(settings, sum.header, known),
                  .refine_wavelength = settings.get<bool>("refine_wavelength"),
                  .distance = settings.find<double>("distance")};
  Detector& detector = problem.detector;
  require_even_grid(detector);
  // A model or a pixel size does not make the same detector even.
  if (known && known->detector.shape == shape) require_even_grid(known->detector);
  if (!known || known->detector.shape.value_or(shape) != shape) refuse_likeness_of_uneven(detector, shape);
  check_frame_shape(detector, shape);
  detector.shape = shape;
  if (known) detector.orientation = known->detector.orientation;
  if (!sum.header.channels.empty() && sum.header.channels.front().mask) {
    sum.leave_out(*sum.header.channels.front().mask, "the detector's own mask");
  }
  sum.leave_out(gap_mask(detector, shape), "the model");
  leave_out_dead_lines(sum.image);
  turn_by_orientation(sum.image, detector.orientation);
  problem.picture = {std::move(sum.image), detector.pixel_width / detector.pixel_height};
  return problem;
}

Calibration calibrate_and_save(const SettingsTable& settings, FrameSum sum, std::span<const std::string> inputs) {
  check_outputs(settings, inputs);
  Calibrant calibrant = find_calibrant(settings.get<std::string>("calibrant"), true);
  std::optional<Geometry> start;
  NoDetectorFiles no_files;
  if (const auto path = settings.text("start")) start = parse_poni(read_text_file(*path), *path, &no_files);
  for (const std::string& location : settings.texts("mask")) sum.leave_out(read_mask(location), location);
  Problem problem = state_problem(settings, std::move(calibrant), std::move(sum), start);
  problem.start = start;

  Calibration result = calibrate(problem);
  const bool overwrite = settings.get<bool>("overwrite");
  if (const auto path = settings.text("plot")) write_whole(*path, plot_png(problem, result), overwrite);
  if (const auto path = settings.text("output")) write_whole(*path, poni_text(result), overwrite);
  return result;
}

}  // namespace ringstream::calibration
