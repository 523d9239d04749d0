#include "products/settings/files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/errors.hpp"
#include "core/text_file.hpp"
#include "products/settings/values.hpp"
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

UserImage<float> ReductionFiles::correction(const SettingsTable& table, const std::string& key) {
  const std::string what = key == "flat" ? "the flat field" : "the dark frame";
  const std::optional<Image<double>>& given = key == "flat" ? inputs_.flat : inputs_.dark;
  if (!table.has(key) && given) {
    auto& image = images_[key + ":"];
    if (!image) image = as_float_image(*given);
    return {what + " array", image, key};
  }
  if (!is_switched_on(table, key)) return {};
  const std::vector<std::string> locations = table.texts(key);
  const std::string location = fmt::to_string(fmt::join(locations, " with "));
  auto& image = images_[key + ":" + location];
  const ImageUse use = key == "flat" ? ImageUse::flat : ImageUse::dark;
  if (!image) image = loading_for_key(table, key, [&] { return mean_float_image(locations, use); });
  return {what + " " + location, image, table.field(key)};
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
  request.labels = {"the label image " + location, labels, table.field("labels")};
  request.label_values.assign(present.begin(), present.end());
}

std::string absolute_location(const std::string& location) { return std::filesystem::absolute(location).string(); }

std::vector<std::string> absolute_locations(std::vector<std::string> locations) {
  std::ranges::transform(locations, locations.begin(), absolute_location);
  return locations;
}

}  // namespace ringstream
