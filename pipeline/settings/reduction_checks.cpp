#include "pipeline/settings/reduction_checks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.hpp"
#include "reduce/geometry/units.hpp"
#include "reduce/recipe/background.hpp"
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

void check_statistics_cuts(const ReductionRequest& request) {
  std::map<std::string_view, const Reduction*> by_channel;
  for (const Reduction& reduction : request.reductions) {
    const auto* statistics = std::get_if<StatisticsRequest>(&reduction.what);
    if (!statistics) continue;
    const Reduction& first = *by_channel.emplace(reduction.channel, &reduction).first->second;
    if (std::get<StatisticsRequest>(first.what).cut == statistics->cut) continue;
    throw InputError("reductions '{}' and '{}' differ in cut; a channel can have only one", first.name, reduction.name);
  }
}

void check_region_references(const ReductionRequest& request) {
  std::set<std::string> known;
  for (const Reduction& reduction : request.reductions) {
    const auto* regions = std::get_if<RegionsRequest>(&reduction.what);
    if (!regions) continue;
    for (const std::string& region : regions->names()) known.insert(reduction.name + "." + region);
  }
  for (const Reduction& reduction : request.reductions) {
    const auto* binned = std::get_if<BinnedRequest>(&reduction.what);
    if (!binned || !binned->normalize_by.region) continue;
    const std::string wanted = binned->normalize_by.region->reduction + "." + binned->normalize_by.region->region;
    if (known.contains(wanted)) continue;
    throw InputError("reduction '{}': normalize_by is '{}'; expected REDUCTION.REGION, {}", reduction.name, wanted,
                     known.empty() ? "but no reduction has regions" : "such as " + *known.begin());
  }
}

void check_image_shapes(const ReductionRequest& request) {
  const std::vector<ImageShape> images = image_shapes(request);
  for (const ImageShape& image : images) {
    try {
      if (request.geometry) check_frame_shape(request.geometry->detector, image.shape);
    } catch (const InputError& error) {
      throw InputError("{} does not fit the calibration: {}", image.origin, error.what());
    }
    if (image.shape == images.front().shape) continue;
    throw InputError("{} has {} but {} has {}", image.origin, to_string(image.shape), images.front().origin,
                     to_string(images.front().shape));
  }
}

void check_wavelength_is_known(const ReductionRequest& request) {
  if (!request.geometry || request.geometry->wavelength) return;
  for (const Reduction& reduction : request.reductions) {
    const auto check = [&](const std::string& unit) {
      if (!needs_wavelength(find_unit(unit).quantity)) return;
      throw InputError(
          "reduction '{}': the unit {} needs a wavelength, and the calibration has none; add it, or use 2th_deg or "
          "r_mm",
          reduction.name, unit);
    };
    const auto* binned = std::get_if<BinnedRequest>(&reduction.what);
    if (binned) check(binned->binning.radial.unit);
    if (binned && !binned->window_unit.empty()) check(binned->window_unit);
    const auto* regions = std::get_if<RegionsRequest>(&reduction.what);
    if (!regions) continue;
    for (const Region& region : regions->regions) {
      if (const auto* ring = std::get_if<Ring>(&region.area)) check(ring->unit);
    }
  }
}

/// The bins can tell a background's unit only if they are known before the first series, and stay as they are.
void check_background_units(const ReductionRequest& request) {
  if (request.geometry && expected_shape(request) && request.trust != Trust::header_wavelength) return;
  for (const Reduction& reduction : request.reductions) {
    const auto* binned = std::get_if<BinnedRequest>(&reduction.what);
    if (binned && binned->background && binned->background->curve.unit.empty()) {
      refuse_background_without_unit(*binned->background);
    }
  }
}

}  // namespace

void check_reduction_request(const ReductionRequest& request) {
  check_reduction_names(request);
  check_statistics_cuts(request);
  check_region_references(request);
  check_image_shapes(request);
  check_wavelength_is_known(request);
  check_background_units(request);
}

}  // namespace ringstream
