#include "pipeline/settings/reduction_checks.hpp"

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "products/product.hpp"
#include "reduce/geometry/units.hpp"
#include "reduce/recipe/recipe.hpp"

namespace ringstream {
namespace {

void check_reduction_names(const ReductionRequest& request) {
  std::set<std::string_view> names;
  for (const Reduction& reduction : request.reductions) {
    if (names.insert(reduction.name).second) continue;
    throw InputError("two reductions are named '{}'; a further channel adds its name to the reduction's",
                     reduction.name);
  }
}

void check_image_shapes(const ReductionRequest& request) {
  const std::vector<ImageShape> images = image_shapes(request);
  for (const ImageShape& image : images) {
    try {
      if (request.geometry) check_frame_shape(request.geometry->detector, image.shape);
    } catch (const InputError& error) {
      throw SettingError(image.field, fmt::format("{} does not fit the calibration: {}", image.origin, error.what()));
    }
    if (image.shape == images.front().shape) continue;
    throw SettingError(image.field, fmt::format("{} has {} but {} has {}", image.origin, to_string(image.shape),
                                                images.front().origin, to_string(images.front().shape)));
  }
}

void check_wavelength_is_known(const ReductionRequest& request) {
  if (!request.geometry || request.geometry->wavelength) return;
  for (const Reduction& reduction : request.reductions) {
    for (const std::string& unit : reduction.needs.units) {
      if (!needs_wavelength(find_unit(unit).quantity)) continue;
      throw InputError(
          "reduction '{}': the unit {} needs a wavelength, and the calibration has none; add it, or use 2th_deg or "
          "r_mm",
          reduction.name, unit);
    }
  }
}

}  // namespace

void check_reduction_request(const ReductionRequest& request) {
  check_reduction_names(request);
  check_image_shapes(request);
  check_wavelength_is_known(request);
  for (const Reduction& reduction : request.reductions) reduction.product->check(reduction, request);
  in_order_of_inputs(request);
}

}  // namespace ringstream
