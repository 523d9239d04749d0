#include "pipeline/settings/reduction_keys.hpp"

#include <algorithm>
#include <vector>

#include "pipeline/settings/reduction_settings.hpp"
#include "pipeline/settings/reduction_values.hpp"
#include "settings/windows.hpp"

namespace ringstream {
namespace {

std::span<const SettingKey> scoped_keys() {
  using enum SettingKey::Scope;
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "poni", .kind = path, .value_name = "FILE", .help = "pyFAI calibration",
       .if_unset = "the geometry in each series' header", .scope = top_only, .label = "PONI file"},
      {.name = "poni_settings", .kind = boolean, .help = "Apply the settings in a pyFAI JSON", .preset = "true",
       .scope = top_only, .manual = "Apply the [settings in a pyFAI JSON](calibration.md#pyfais-integration-settings)"},
      {.name = "mask", .kind = paths, .value_name = "FILE[::DATASET]",
       .help = "Pixels that are not zero here are left out; may be repeated", .scope = top_only, .label = "Mask",
       .manual = "One or more images; pixels that are not zero are left out"},
      {.name = "inverted_mask", .kind = paths, .value_name = "FILE[::DATASET]",
       .help = "Pixels that are zero here are left out; may be repeated", .scope = top_only,
       .manual = "The same, where zero means left out"},
      {.name = "flip", .kind = choice, .value_name = "auto|none|masks|ud",
       .help = "What was made on the frame upside down; ud is masks and calibration", .preset = "auto",
       .scope = top_only, .label = "Made on", .about_files = true, .always_shown = true,
       .manual = "[What was made on the frame upside down](calibration.md#dioptas-and-masks-that-are-upside-down): "
                 "`none`, `masks` (and label images), or `ud` (the calibration too)"},
      {.name = "trust", .kind = choice, .value_name = "calibration|header_wavelength",
       .help = "What holds if a header contradicts the calibration", .scope = top_only, .label = "In a conflict, trust",
       .about_files = true,
       .manual = "[What holds](calibration.md#when-the-header-contradicts-the-calibration) if a header contradicts "
                 "the calibration"},
      {.name = "negative_pixels", .kind = choice, .value_name = "flags|data", .help = "What negative counts are",
       .if_unset = "as the file and the model tell", .scope = top_only,
       .manual = "Whether [negative pixels](reductions.md#pixels-that-are-left-out) are `flags` or `data`"},
      {.name = "channel", .kind = values, .value_name = "NAME", .help = "The Stream V2 channel; may be repeated",
       .if_unset = "the first", .scope = inherited, .manual = "The Stream V2 channel, or a list of them"},
      {.name = "radial", .kind = boolean, .help = "Make the pattern named radial", .preset = "true", .scope = top_only,
       .always_shown = true},
      {.name = "bins", .kind = integer, .value_name = "N", .help = "Radial bins of a pattern", .preset = "1000",
       .bounds = {1, most_axis_bins}, .scope = inherited, .label = "Bins", .always_shown = true},
      {.name = "cake", .kind = value, .value_name = "RxA",
       .help = "Add a reduction named cake, of R radial by A azimuthal bins", .only_once = true, .scope = declaring,
       .label = "Cake", .manual = "Radial by azimuthal bins"},
      {.name = "unit", .kind = value, .value_name = "U",
       .help = "Radial unit: q_nm^-1, q_A^-1, 2th_deg, r_mm, d_A, ...", .preset = default_radial_unit,
       .scope = inherited, .label = "Unit", .always_shown = true,
       .manual = "`q_nm^-1`, `q_A^-1`, `2th_deg`, `2th_rad`, `r_mm`, `d_A` or another of pyFAI's radial units"},
      {.name = "range", .kind = value, .value_name = "LO:HI", .help = "Radial range, which may end in its unit",
       .only_once = true, .if_unset = "as pyFAI finds it", .scope = inherited, .label = "Range",
       .manual = "Radial range. Not inherited by a table that states another unit than the range is in"},
      {.name = "azimuth_range", .kind = value, .value_name = "LO:HI",
       .help = "Azimuthal range in degrees; may cross 180", .only_once = true, .if_unset = "the full circle",
       .unit = "degrees", .scope = inherited, .label = "Azimuth (°)",
       .manual = "A sector in degrees, from the first angle upwards: `[170, -170]` crosses ±180°"},
      {.name = "log_bins", .kind = boolean, .help = "Space the bins of radial logarithmically", .scope = radial,
       .manual = "Edges in equal ratios; a bin's centre is the geometric mean of its edges"},
      {.name = "edges", .kind = value, .value_name = "X0,X1,...",
       .help = "The edges of the bins of radial, in place of --bins and --range", .scope = radial,
       .manual = "The bins' edges, rising, in place of `bins`, `range` and `log_bins`"},
      {.name = "split", .kind = choice, .value_name = "none|bbox|full", .help = "Pixel splitting", .preset = "bbox",
       .scope = inherited, .label = "Splitting", .always_shown = true,
       .manual = "Pixel splitting: `none`, `bbox` or `full`"},
      {.name = "solid_angle", .kind = boolean, .help = "Correct for solid angle", .preset = "true", .scope = inherited,
       .always_shown = true},
      {.name = "polarization", .kind = number, .value_name = "F", .help = "pyFAI's polarization factor, from -1 to 1",
       .if_unset = "no correction", .bounds = {-1, 1}, .scope = inherited, .label = "Polarization"},
      {.name = "polarization_offset", .kind = number, .value_name = "DEG",
       .help = "Turns the axis of polarization, in degrees", .preset = "0", .bounds = {-360, 360}, .scope = inherited},
      {.name = "flat", .kind = path, .value_name = "FILE[::DATASET]", .help = "Flat field that counts are divided by",
       .scope = inherited, .label = "Flat field",
       .manual = "An image, or in a file a list of images to average. A pixel whose flat is not finite or not above "
                 "zero is left out of the reductions that use it"},
      {.name = "dark", .kind = path, .value_name = "FILE[::DATASET]", .help = "Dark frame that is subtracted",
       .scope = inherited, .manual = "The same for a dark frame, which leaves out the pixels where it is not finite"},
      {.name = "normalization", .kind = number, .value_name = "X", .help = "Divide intensities by this positive number",
       .only_once = true, .preset = "1", .bounds = {1e-30, 1e30}, .scope = inherited, .always_shown = true},
      {.name = "monitor", .kind = values, .value_name = "NAME",
       .help = "Divide each frame by this beamline value; may be repeated", .scope = inherited,
       .manual = "The name of a beamline value to divide each frame by, or several: `--monitor i0 --monitor "
                 "transmission`"},
      {.name = "normalize_by", .kind = values, .value_name = "exposure|REDUCTION.REGION",
       .help = "Divide each frame by its exposure or a region's sum", .scope = inherited,
       .manual = "Divide each frame by `\"exposure\"` in seconds, by a region's sum as `\"REDUCTION.REGION\"`, or by "
                 "both"},
      {.name = "errors", .kind = choice, .value_name = "MODEL",
       .help = "Add sigma: none, counting, poisson, azimuthal or hybrid", .preset = "none",
       .choices = "none|counting|poisson|azimuthal|hybrid", .scope = inherited, .label = "Errors",
       .always_shown = true},
      {.name = "sums", .kind = boolean, .help = "Add sum_signal and sum_normalization", .scope = inherited,
       .always_shown = true,
       .manual = "Also give `sum_signal` and `sum_normalization`, for rebinning later (not for peaks)"},
      {.name = "filter", .kind = choice, .value_name = "none|sigma_clip|median",
       .help = "Take Bragg spots out of patterns and cakes", .only_once = true, .preset = "none", .scope = inherited,
       .manual = "`sigma_clip` (splitting `none` unless stated) or `median` (`full` unless stated)"},
      {.name = "clip_threshold", .kind = number, .value_name = "K",
       .help = "Sigma clipping drops pixels beyond K deviations", .preset = "5", .bounds = {0, 1000},
       .scope = inherited,
       .manual = "Drop pixels beyond this many standard deviations, or beyond Chauvenet's criterion if that is more"},
      {.name = "clip_iterations", .kind = integer, .value_name = "N", .help = "The most rounds of sigma clipping",
       .preset = "5", .bounds = {0, 1000}, .scope = inherited},
      {.name = "percentile", .kind = value, .value_name = "P|LO:HI", .help = "What the median filter keeps",
       .preset = "50", .scope = inherited,
       .manual = "For the median: one percentile, or `[LO, HI]` for the mean between two"},
      {.name = "background", .kind = path, .value_name = "FILE",
       .help = "Text file of a pattern to subtract from patterns and cakes", .scope = inherited, .label = "Background",
       .manual = "A text file of position, intensity and optionally sigma"},
      {.name = "background_scale", .kind = number, .value_name = "X",
       .help = "Multiplies the background's intensity and sigma", .preset = "1", .bounds = {-1e30, 1e30},
       .scope = inherited},
      {.name = "background_unit", .kind = value, .value_name = "U", .help = "The background's radial unit",
       .if_unset = "as its file says", .scope = inherited, .label = "Background's unit", .about_files = true,
       .manual = "Its radial unit, if the file names none. It must not contradict the file"},
      {.name = "trust_background", .kind = boolean,
       .help = "Subtract it although its header tells of another normalization", .scope = inherited,
       .label = "Trust background", .about_files = true},
      {.name = "sum_frames", .kind = value, .value_name = "N|series",
       .help = "Add a reduction named summed: radial over every N frames", .only_once = true, .scope = declaring},
      {.name = "statistics", .kind = boolean,
       .help = "Add a reduction named statistics: total, maximum, flagged pixels", .scope = top_only,
       .label = "Statistics", .always_shown = true},
      {.name = "cut", .kind = number, .value_name = "COUNTS", .help = "The statistics count the pixels above this",
       .preset = "0", .scope = inherited},
      {.name = "reductions", .kind = file_only, .help = "Further reductions, by name", .scope = top_only},
      {.name = "kind", .kind = value, .help = "The kind of reduction", .if_unset = "as its keys tell",
       .scope = table_only},
      {.name = "first_slice_centre", .kind = number,
       .help = "Turns the full circle so that the first slice is centred on this azimuth; excludes azimuth_range",
       .unit = "degrees", .scope = table_only},
      {.name = "profile", .kind = integer, .help = "Azimuthal bins", .preset = "360", .bounds = {1, most_axis_bins},
       .scope = table_only},
      {.name = "map", .kind = value, .value_name = "IxO", .help = "Bins in the sample's plane by bins out of it",
       .scope = table_only,
       .manual = "Bins in the sample's plane (q∥, `qip`) by bins out of it (q⊥, `qoop`). `unit` is `q_nm^-1` or "
                 "`q_A^-1`; any other is not inherited"},
      {.name = "qip_range", .kind = value, .value_name = "LO:HI", .help = "The range in that plane",
       .if_unset = "all pixels", .scope = table_only},
      {.name = "qoop_range", .kind = value, .value_name = "LO:HI", .help = "The range out of it",
       .if_unset = "all pixels", .scope = table_only},
      {.name = "incident_angle", .kind = number, .help = "In degrees", .preset = "0", .unit = "degrees",
       .scope = table_only},
      {.name = "tilt_angle", .kind = number, .help = "In degrees", .preset = "0", .unit = "degrees",
       .scope = table_only},
      {.name = "sample_orientation", .kind = integer, .help = "pyFAI's, 1 to 8", .preset = "1", .bounds = {1, 8},
       .scope = table_only},
      {.name = "peak", .kind = value, .value_name = "LO:HI", .help = "The window around a peak", .scope = table_only},
      {.name = "baseline_bins", .kind = integer,
       .help = "The valid bins at each end of that window that give the baseline", .if_unset = "a tenth of bins",
       .bounds = {1}, .scope = table_only},
      {.name = "regions", .kind = file_only, .help = "Rectangles and rings, by name", .scope = table_only},
      {.name = "labels", .kind = path, .value_name = "FILE[::DATASET]", .help = "An image whose numbers name regions",
       .scope = table_only},
  };
  // clang-format on
  return keys;
}

std::vector<SettingKey> keys_except(KeyScope scope) {
  std::vector<SettingKey> keys;
  for (const SettingKey& key : scoped_keys()) {
    if (key.scope != scope) keys.push_back(key);
  }
  return keys;
}

}  // namespace

KeyScope scope_of_key(std::string_view name) {
  const auto keys = scoped_keys();
  const auto found = std::ranges::find(keys, name, &SettingKey::name);
  return found == keys.end() ? KeyScope::top_only : found->scope;
}

std::string_view advice_for_unused_key(std::string_view name) {
  if (name.starts_with("clip_")) return ", or set filter to sigma_clip";
  if (name == "percentile") return ", or set filter to median";
  if (name.starts_with("background_") || name == "trust_background") return ", or set background";
  if (name == "polarization_offset") return ", or set polarization";
  if (name == "cut") return ", or ask for statistics";
  if (name == "azimuth_range") return ": slices placed by first_slice_centre fill the circle";
  if (name == "bins") return ": edges, cake, profile and map each give their own number of bins";
  return "";
}

std::span<const SettingKey> reduction_keys() {
  static const std::vector<SettingKey> keys = keys_except(KeyScope::table_only);
  return keys;
}

std::span<const SettingKey> reduction_table_keys() {
  static const std::vector<SettingKey> keys = keys_except(KeyScope::top_only);
  return keys;
}

std::span<const SettingGroup> reduction_groups() {
  static const SettingGroup groups[] = {
      {"reductions", scoped_keys()},
      {.name = "pattern", .example_key = "bins", .example = "500"},
      {.name = "cake", .example_key = "cake", .example = "500x36"},
      {.name = "profile", .example_key = "profile", .example = "360"},
      {.name = "map", .example_key = "map", .example = "400x200"},
      {.name = "peak", .example_key = "peak", .example = "29.5, 31.5"},
      {.name = "regions", .example_key = "regions", .example = R"({"air": {"rows": [0, 100]}})"},
      {.name = "statistics", .example_key = "cut", .example = "0"}};
  return groups;
}

std::span<const SettingKey> region_keys() {
  static constexpr SettingKey keys[] = {{"rows"}, {"columns"}, {"ring"}, {"unit"}, {"azimuth_range"}};
  return keys;
}

}  // namespace ringstream
