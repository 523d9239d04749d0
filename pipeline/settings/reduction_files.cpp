#include "pipeline/settings/reduction_files.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/text_file.hpp"
#include "pipeline/settings/reduction_curve.hpp"
#include "pipeline/settings/reduction_values.hpp"
#include "storage/images/image_file.hpp"

namespace ringstream {
namespace {

constexpr double suspicious_masked_fraction = 0.9;

/// Calls `load`, adding the key to its errors.
template <typename Load>
auto loading_for_key(const SettingsTable& table, std::string_view key, const Load& load) {
  try {
    return load();
  } catch (const InputError& error) {
    throw InputError("{}: {}", table.where(key), error.what());
  }
}

std::shared_ptr<const Image<float>> as_float_image(const Image<double>& image) {
  auto narrow = std::make_shared<Image<float>>(image.shape);
  std::ranges::transform(image.values, narrow->values.begin(), [](double value) { return static_cast<float>(value); });
  return narrow;
}

void warn_if_mostly_masked(const UserImage<std::uint8_t>& mask) {
  const std::vector<std::uint8_t>& values = mask.image->values;
  const double fraction = static_cast<double>(std::ranges::count(values, 1)) / static_cast<double>(values.size());
  if (fraction <= suspicious_masked_fraction) return;
  log::warning(
      "{} hides {:.1f} % of the detector; --mask leaves out the pixels that are not zero, and --inverted-mask those "
      "that are",
      mask.origin, 100 * fraction);
}

}  // namespace

ReductionFiles::ReductionFiles(const SettingsTable& top, const ReductionInputs& inputs) : top_(top), inputs_(inputs) {
  const auto refuse_both = [&](std::string_view key, bool given) {
    if (given && top.has(key)) throw InputError("{} names a file, but its contents are given too", top.where(key));
  };
  refuse_both("poni", inputs.poni_text.has_value());
  refuse_both("flat", inputs.flat.has_value());
  refuse_both("dark", inputs.dark.has_value());
}

void ReductionFiles::load_calibration(ReductionRequest& request) const {
  if (inputs_.poni_text) {
    request.poni_text = *inputs_.poni_text;
    request.geometry = parse_poni(request.poni_text, "the PONI text");
  } else if (is_switched_on(top_, "poni")) {
    const std::string path = *top_.text("poni");
    request.poni_text = loading_for_key(top_, "poni", [&] { return read_text_file(path); });
    request.geometry = loading_for_key(top_, "poni", [&] { return parse_poni(request.poni_text, path); });
  }
}

UserImage<std::uint8_t> ReductionFiles::combined_mask() const {
  std::shared_ptr<Mask> all;
  std::string origin;
  const auto add = [&](const Image<double>& image, const std::string& name, bool inverted) {
    if (!all) all = std::make_shared<Mask>(image.shape);
    if (image.shape != all->shape) {
      throw InputError("the mask {} has {} but {} has {}", name, to_string(image.shape), origin, to_string(all->shape));
    }
    for (std::size_t pixel = 0; pixel < image.values.size(); ++pixel) {
      const double value = image.values[pixel];
      if (std::isnan(value) || (value == 0) == inverted) all->values[pixel] = 1;
    }
    origin += (origin.empty() ? "the mask " : " with ") + name;
  };

  for (const std::string_view key : {"mask", "inverted_mask"}) {
    if (!is_switched_on(top_, key)) continue;
    for (const std::string& location : top_.texts(key)) {
      loading_for_key(top_, key, [&] { add(read_image(location, ImageUse::mask), location, key != "mask"); });
    }
  }
  if (inputs_.mask) add(*inputs_.mask, "array", false);
  UserImage<std::uint8_t> mask{origin, all};
  if (mask) warn_if_mostly_masked(mask);
  return mask;
}

UserImage<float> ReductionFiles::correction(const SettingsTable& table, const std::string& key) {
  const std::string what = key == "flat" ? "the flat field" : "the dark frame";
  const std::optional<Image<double>>& given = key == "flat" ? inputs_.flat : inputs_.dark;
  if (!table.has(key) && given) {
    auto& image = images_[key + ":"];
    if (!image) image = as_float_image(*given);
    return {what + " array", image};
  }
  if (!is_switched_on(table, key)) return {};
  const std::string location = *table.text(key);
  auto& image = images_[key + ":" + location];
  const ImageUse use = key == "flat" ? ImageUse::flat : ImageUse::dark;
  if (!image) image = as_float_image(loading_for_key(table, key, [&] { return read_image(location, use); }));
  return {what + " " + location, image};
}

void ReductionFiles::load_labels(const SettingsTable& table, RegionsRequest& request) {
  const std::string location = *table.text("labels");
  const Image<double> image = loading_for_key(table, "labels", [&] { return read_image(location); });
  auto labels = std::make_shared<Image<std::uint32_t>>(image.shape);
  std::set<std::uint32_t> present;
  for (std::size_t pixel = 0; pixel < image.values.size(); ++pixel) {
    const double value = image.values[pixel];
    if (value != std::floor(value) || value > std::numeric_limits<std::uint32_t>::max()) {
      throw InputError("{}: {} holds {} at row {}, column {}; expected whole numbers below 2^32", table.where("labels"),
                       location, value, pixel / image.shape.columns, pixel % image.shape.columns);
    }
    if (value <= 0) continue;
    labels->values[pixel] = static_cast<std::uint32_t>(value);
    present.insert(labels->values[pixel]);
  }
  if (present.empty() || present.size() > most_axis_bins) {
    throw InputError("{}: {} has {} labels above zero; expected 1 to {}", table.where("labels"), location,
                     present.size(), most_axis_bins);
  }
  request.labels = {"the label image " + location, labels};
  request.label_values.assign(present.begin(), present.end());
}

Background ReductionFiles::load_background(const SettingsTable& table) {
  const std::string path = *table.text("background");
  return loading_for_key(table, "background", [&] {
    Background background{.origin = path, .text = read_text_file(path)};
    background.curve = parse_curve(background.text, path);
    return background;
  });
}

std::string absolute_location(const std::string& location) { return std::filesystem::absolute(location).string(); }

}  // namespace ringstream
