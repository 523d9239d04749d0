#include "pipeline/settings/reduction_keys.hpp"

#include <algorithm>
#include <vector>

#include "pipeline/settings/reduction_settings.hpp"

namespace ringstream {
namespace {

struct ScopedKey {
  KeyScope scope;
  SettingKey key;
};

std::span<const ScopedKey> scoped_keys() {
  using enum KeyScope;
  using enum SettingKey::Kind;
  static constexpr ScopedKey keys[] = {
      {top_only, {"poni", path, "FILE", "pyFAI calibration (default: the geometry in the series header)"}},
      {top_only,
       {"poni_settings", boolean, "", "Apply the settings in a pyFAI JSON (the default; --no-poni-settings does not)"}},
      {top_only, {"mask", paths, "FILE[::DATASET]", "Pixels that are not zero here are left out; may be repeated"}},
      {top_only,
       {"inverted_mask", paths, "FILE[::DATASET]", "Pixels that are zero here are left out; may be repeated"}},
      {top_only,
       {"flip", value, "auto|none|masks|ud", "What was made on the frame upside down; ud is masks and calibration"}},
      {top_only,
       {"trust", value, "calibration|header_wavelength", "What holds if a header contradicts the calibration"}},
      {top_only,
       {"negative_pixels", value, "flags|data", "What negative counts are (default: as the file and detector tell)"}},
      {inherited, {"channel", values, "NAME", "The Stream V2 channel (default: the first); may be repeated"}},
      {top_only, {"radial", boolean, "", "Make the pattern named radial (the default; --no-radial does not)"}},
      {inherited, {"bins", value, "N", "Radial bins of a pattern (default: 1000)"}},
      {declaring, {"cake", value, "RxA", "Add a reduction named cake, of R radial by A azimuthal bins", true}},
      {inherited, {"unit", value, "U", "Radial unit: q_nm^-1 (default), q_A^-1, 2th_deg, r_mm, d_A, ..."}},
      {inherited,
       {"range", value, "LO:HI", "Radial range, which may end in its unit (default: as pyFAI finds it)", true}},
      {inherited, {"azimuth_range", value, "LO:HI", "Azimuthal range in degrees; may cross 180", true}},
      {radial, {"log_bins", boolean, "", "Space the bins of radial logarithmically"}},
      {radial, {"edges", value, "X0,X1,...", "The edges of the bins of radial, in place of --bins and --range"}},
      {inherited, {"split", value, "none|bbox|full", "Pixel splitting (default: bbox)"}},
      {inherited, {"solid_angle", boolean, "", "Correct for solid angle (the default; --no-solid-angle does not)"}},
      {inherited, {"polarization", value, "F", "pyFAI's polarization factor, from -1 to 1 (default: no correction)"}},
      {inherited, {"polarization_offset", value, "DEG", "Turns the axis of polarization (default: 0)"}},
      {inherited, {"flat", path, "FILE[::DATASET]", "Flat field that counts are divided by"}},
      {inherited, {"dark", path, "FILE[::DATASET]", "Dark frame that is subtracted"}},
      {inherited, {"normalization", value, "X", "Divide intensities by this number (default: 1)", true}},
      {inherited, {"monitor", values, "NAME", "Divide each frame by this beamline value; may be repeated"}},
      {inherited,
       {"normalize_by", values, "exposure|REDUCTION.REGION", "Divide each frame by its exposure or a region's sum"}},
      {inherited, {"errors", value, "MODEL", "Add sigma: none (default), counting, poisson, azimuthal or hybrid"}},
      {inherited, {"sums", boolean, "", "Add sum_signal and sum_normalization"}},
      {inherited, {"filter", value, "none|sigma_clip|median", "Take Bragg spots out of patterns and cakes", true}},
      {inherited, {"clip_threshold", value, "K", "Sigma clipping drops pixels beyond K deviations (default: 5)"}},
      {inherited, {"clip_iterations", value, "N", "The most rounds of sigma clipping (default: 5)"}},
      {inherited, {"percentile", value, "P|LO:HI", "What the median filter keeps (default: 50)"}},
      {inherited, {"background", path, "FILE", "Text file of a pattern to subtract from patterns and cakes"}},
      {inherited, {"background_scale", value, "X", "Multiplies the background (default: 1)"}},
      {inherited, {"background_unit", value, "U", "The background's radial unit, if its file names none"}},
      {inherited, {"trust_background", boolean, "", "Subtract it although its header tells of another normalization"}},
      {declaring, {"sum_frames", value, "N|series", "Add a reduction named summed: radial over every N frames", true}},
      {top_only, {"statistics", boolean, "", "Add a reduction named statistics: total, maximum, flagged pixels"}},
      {inherited, {"cut", value, "COUNTS", "The statistics count the pixels above this (default: 0)"}},
      {top_only, {"reductions", file_only, "", "Further reductions, by name"}},
      {table_only, {"kind"}},
      {table_only, {"first_slice_centre"}},
      {table_only, {"profile"}},
      {table_only, {"map"}},
      {table_only, {"qip_range"}},
      {table_only, {"qoop_range"}},
      {table_only, {"incident_angle"}},
      {table_only, {"tilt_angle"}},
      {table_only, {"sample_orientation"}},
      {table_only, {"peak"}},
      {table_only, {"baseline_bins"}},
      {table_only, {"regions", file_only}},
      {table_only, {"labels", path}},
  };
  return keys;
}

std::vector<SettingKey> keys_except(KeyScope scope) {
  std::vector<SettingKey> keys;
  for (const ScopedKey& scoped : scoped_keys()) {
    if (scoped.scope != scope) keys.push_back(scoped.key);
  }
  return keys;
}

}  // namespace

KeyScope scope_of_key(std::string_view name) {
  const auto keys = scoped_keys();
  const auto found = std::ranges::find_if(keys, [&](const ScopedKey& scoped) { return scoped.key.name == name; });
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

std::span<const SettingKey> region_keys() {
  static constexpr SettingKey keys[] = {{"rows"}, {"columns"}, {"ring"}, {"unit"}, {"azimuth_range"}};
  return keys;
}

}  // namespace ringstream
