#include "pipeline/settings/reduction_masks.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/settings/pyfai_settings.hpp"
#include "products/settings/files.hpp"
#include "products/settings/keys.hpp"
#include "products/settings/values.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "reduce/recipe/pixel_tables.hpp"
#include "storage/images/image_file.hpp"

namespace ringstream {
namespace {

constexpr double suspicious_masked_fraction = 0.9;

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

class MaskJoiner {
 public:
  MaskJoiner(const ReductionRequest& request, bool flip_is_stated)
      : request_(request), flip_is_stated_(flip_is_stated) {}

  void add_file(const std::string& location, bool inverted) {
    const Image<double> image = read_image(location, ImageUse::mask);
    add(upside_down_if(is_turned_by_dioptas(location), mask_of_image(image, inverted)), location);
  }

  void add(const Mask& mask, const std::string& name) {
    if (!all_) all_ = std::make_shared<Mask>(mask.shape);
    if (mask.shape != all_->shape) {
      throw InputError("the mask {} has {} but {} has {}", name, to_string(mask.shape), origin_,
                       to_string(all_->shape));
    }
    check_against_gaps(mask, name);
    add_to_mask(*all_, mask);
    origin_ += (origin_.empty() ? "the mask " : " with ") + name;
  }

  [[nodiscard]] UserImage<std::uint8_t> joined() const { return {origin_, all_}; }

 private:
  [[nodiscard]] bool is_turned_by_dioptas(const std::string& location) const {
    if (flip_is_stated_ || !is_dioptas_mask(location)) return false;
    if (!request_.geometry || calibration_states_flip(*request_.geometry)) return true;
    throw InputError(
        "{} is a mask from Dioptas, which draws on the frame upside down, and the calibration does not tell which way "
        "up it was made; set --flip ud if it is from Dioptas before 0.7, or --flip masks if it is from pyFAI",
        location);
  }

  void check_against_gaps(const Mask& mask, const std::string& name) const {
    if (!request_.geometry) return;
    const Detector& detector = request_.geometry->detector;
    if (!detector.modules || detector.shape != mask.shape) return;
    // The way up that the mask is taken to be.
    const Mask gaps = upside_down_if(request_.flip_rows != request_.flip_calibration, gap_mask(detector, mask.shape));
    if (!request_.mask_is_upright && fits_only_upside_down(mask, gaps)) {
      throw InputError("{} fits the gaps of the {} only the other way up; {}", name, detector.name,
                       advice_on_mask_flip);
    }
    if (fits_only_inverted(mask, gaps)) {
      throw InputError(
          "{} hides the pixels of the {} and leaves its gaps; --mask leaves out the pixels that are not zero, and "
          "--inverted-mask those that are",
          name, detector.name);
    }
  }

  const ReductionRequest& request_;
  bool flip_is_stated_;
  std::shared_ptr<Mask> all_;
  std::string origin_;
};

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

std::string_view read_flip(const SettingsTable& top) {
  const SettingKey& flip = declared_key("flip");
  return top.has("flip") && !is_switched_on(top, "flip") ? "none" : flip.choice_words()[top.get<std::size_t>(flip)];
}

void load_masks(const SettingsTable& top, const ReductionInputs& inputs, ReductionRequest& request) {
  const std::string_view flip = read_flip(top);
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

  MaskJoiner joiner(request, flip != "auto");
  for (const std::string_view key : std::initializer_list<std::string_view>{poni_mask_key, "mask", "inverted_mask"}) {
    if (!is_switched_on(top, key)) continue;
    for (const std::string& location : top.texts(key)) {
      loading_for_key(top, key, [&] { joiner.add_file(location, key == "inverted_mask"); });
    }
  }
  if (inputs.mask) joiner.add(mask_of_image(*inputs.mask, false), "array");
  request.mask = joiner.joined();
  request.mask.field = is_switched_on(top, "inverted_mask") && !is_switched_on(top, "mask") ? "inverted_mask" : "mask";
  if (request.mask) warn_if_mostly_masked(request.mask);
}

}  // namespace ringstream
