#include "products/settings/files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "core/text_file.hpp"
#include "products/settings/calibration_files.hpp"
#include "products/settings/values.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "reduce/recipe/pixel_tables.hpp"
#include "storage/images/image_file.hpp"

namespace ringstream {
namespace {

std::shared_ptr<const Image<float>> as_float_image(const Image<double>& image) {
  auto narrow = std::make_shared<Image<float>>(image.shape);
  std::ranges::transform(image.values, narrow->values.begin(), [](double value) { return static_cast<float>(value); });
  return narrow;
}

/// pyFAI averages a list of darks or flats, and so does this.
std::shared_ptr<const Image<float>> mean_float_image(const std::vector<std::string>& locations, ImageUse use) {
  Image<double> sum = read_image(locations.front(), use);
  for (const std::string& location : std::span(locations).subspan(1)) {
    const Image<double> image = read_image(location, use);
    if (image.shape != sum.shape) {
      throw InputError("{} has {} but {} has {}", location, to_string(image.shape), locations.front(),
                       to_string(sum.shape));
    }
    std::ranges::transform(sum.values, image.values, sum.values.begin(), std::plus{});
  }
  for (double& value : sum.values) value /= static_cast<double>(locations.size());
  return as_float_image(sum);
}

/// Dioptas shows a frame upside down. From 0.7 on it says so in its calibration, by an orientation that counts from
/// the last row.
bool calibration_states_flip(const Geometry& geometry) { return geometry.detector.orientation <= 2; }

Mask mask_of_image(const Image<double>& image, bool inverted) {
  Mask mask(image.shape);
  std::ranges::transform(image.values, mask.values.begin(), [&](double value) {
    return static_cast<std::uint8_t>(std::isnan(value) || (value == 0) == inverted);
  });
  return mask;
}

bool is_turned_by_dioptas(const std::string& location, const ReductionRequest& request) {
  if (!is_dioptas_mask(location)) return false;
  if (!request.geometry || calibration_states_flip(*request.geometry)) return true;
  throw InputError(
      "{} is a mask from Dioptas, which draws on the frame upside down, and the calibration does not tell which way "
      "up it was made; set --flip ud if it is from Dioptas before 0.7, or --flip masks if it is from pyFAI or "
      "Ringstream",
      location);
}

void check_against_gaps(const Mask& mask, const std::string& name, const ReductionRequest& request) {
  if (!request.geometry) return;
  const Detector& detector = request.geometry->detector;
  if (!detector.modules || detector.shape != mask.shape) return;
  // The way up that the mask is taken to be.
  const Mask gaps = upside_down_if(request.flip_rows != request.flip_calibration, gap_mask(detector, mask.shape));
  if (!request.mask_is_upright && fits_only_upside_down(mask, gaps)) {
    throw InputError("{} fits the gaps of the {} only the other way up; {}", name, detector.name, advice_on_mask_flip);
  }
  if (fits_only_inverted(mask, gaps)) {
    throw InputError(
        "{} hides the pixels of the {} and leaves its gaps; --mask leaves out the pixels that are not zero, and "
        "--inverted-mask those that are",
        name, detector.name);
  }
}

void warn_if_mostly_masked(const UserImage<std::uint8_t>& mask) {
  constexpr double suspicious_masked_fraction = 0.9;
  const std::vector<std::uint8_t>& values = mask.image->values;
  const double fraction = static_cast<double>(std::ranges::count(values, 1)) / static_cast<double>(values.size());
  if (fraction <= suspicious_masked_fraction) return;
  log::warning(
      "{} hides {:.1f} % of the detector; --mask leaves out the pixels that are not zero, and --inverted-mask those "
      "that are",
      mask.origin, 100 * fraction);
}

}  // namespace

void load_calibration(const SettingsTable& top, const ReductionInputs& inputs, ReductionRequest& request) {
  for (const auto& [key, given] : {std::pair{"poni", inputs.poni_text.has_value()},
                                   {"flat", inputs.flat.has_value()},
                                   {"dark", inputs.dark.has_value()}}) {
    if (given && top.has(key)) throw InputError("{} names a file, but its contents are given too", top.where(key));
  }
  const auto parse = [&](std::string text, const std::string& origin, const std::filesystem::path& folder) {
    CalibrationFiles files(folder, inputs);
    request.geometry = parse_poni(text, origin, &files);
    request.poni_text = std::move(text);
    request.detector_flat = files.flat;
    request.detector_dark = files.dark;
  };
  if (inputs.poni_text) {
    parse(*inputs.poni_text, "the PONI text", {});
  } else if (is_switched_on(top, "poni")) {
    const std::string path = *top.text("poni");
    loading_for_key(top, "poni", [&] { parse(read_text_file(path), path, std::filesystem::path(path).parent_path()); });
  }
}

std::string_view load_masks(const SettingsTable& top, const ReductionInputs& inputs, ReductionRequest& request) {
  const SettingKey& declared = declared_key("flip");
  const std::string_view flip = top.has("flip") && !is_switched_on(top, "flip")
                                    ? "none"
                                    : declared.choice_words()[top.get<std::size_t>(declared)];
  request.flip_calibration = flip == "ud";
  request.flip_rows = flip == "ud" || flip == "masks";
  request.mask_is_upright = flip == "none";
  if (request.flip_calibration && request.geometry && calibration_states_flip(*request.geometry)) {
    top.fail(
        "flip",
        fmt::format(
            "{} is ud, but the calibration's orientation {} turns the frame already, as Dioptas writes it from 0.7 on; "
            "remove it, or set it to masks for masks that are upside down",
            top.where("flip"), request.geometry->detector.orientation));
  }

  std::shared_ptr<Mask> all;
  std::string origin;
  const auto add = [&](const Mask& mask, const std::string& name) {
    if (!all) all = std::make_shared<Mask>(mask.shape);
    if (mask.shape != all->shape) {
      throw InputError("the mask {} has {} but {} has {}", name, to_string(mask.shape), origin, to_string(all->shape));
    }
    check_against_gaps(mask, name, request);
    add_to_mask(*all, mask);
    origin += (origin.empty() ? "the mask " : " with ") + name;
  };
  for (const std::string_view key : std::initializer_list<std::string_view>{poni_mask_key, "mask", "inverted_mask"}) {
    if (!is_switched_on(top, key)) continue;
    for (const std::string& location : top.texts(key)) {
      loading_for_key(top, key, [&] {
        Mask mask = mask_of_image(read_image(location, ImageUse::mask), key == "inverted_mask");
        add(upside_down_if(flip == "auto" && is_turned_by_dioptas(location, request), std::move(mask)), location);
      });
    }
  }
  if (inputs.mask) add(mask_of_image(*inputs.mask, false), "array");
  request.mask = {origin, all,
                  is_switched_on(top, "inverted_mask") && !is_switched_on(top, "mask") ? "inverted_mask" : "mask"};
  if (request.mask) warn_if_mostly_masked(request.mask);
  return flip;
}

UserImage<float> load_correction_image(ProductSettings& settings, const std::string& key) {
  const SettingsTable& table = settings.find(key);
  const bool is_flat = key == "flat";
  const std::string what = is_flat ? "the flat field" : "the dark frame";
  if (const auto& given = is_flat ? settings.request.inputs.flat : settings.request.inputs.dark;
      given && !table.has(key)) {
    auto& image = settings.request.images[key + ":"];
    if (!image) image = as_float_image(*given);
    return {what + " array", image, key};
  }
  if (table.has(key)) settings.record[key] = false;
  if (!is_switched_on(table, key)) return {};
  const std::vector<std::string> locations = table.texts(key);
  settings.record[key] = one_or_more(absolute_locations(locations));
  const std::string location = fmt::to_string(fmt::join(locations, " with "));
  auto& image = settings.request.images[key + ":" + location];
  const ImageUse use = is_flat ? ImageUse::flat : ImageUse::dark;
  if (!image) image = loading_for_key(table, key, [&] { return mean_float_image(locations, use); });
  return {what + " " + location, image, table.field(key)};
}

std::string absolute_location(const std::string& location) { return std::filesystem::absolute(location).string(); }

std::vector<std::string> absolute_locations(std::vector<std::string> locations) {
  std::ranges::transform(locations, locations.begin(), absolute_location);
  return locations;
}

}  // namespace ringstream
