#include "reduce/recipe/request.hpp"

#include <algorithm>

#include "reduce/recipe/recipe.hpp"

namespace ringstream {

std::vector<std::string> RegionsRequest::names() const {
  std::vector<std::string> all;
  all.reserve(regions.size() + label_values.size());
  for (const Region& region : regions) all.push_back(region.name);
  for (const std::uint32_t label : label_values) all.push_back(std::to_string(label));
  return all;
}

bool needs_geometry(const ReductionRequest& request) {
  const auto is_ring = [](const Region& region) { return std::holds_alternative<Ring>(region.area); };
  return std::ranges::any_of(request.reductions, [&](const Reduction& reduction) {
    const auto* regions = std::get_if<RegionsRequest>(&reduction.what);
    return regions ? std::ranges::any_of(regions->regions, is_ring)
                   : std::holds_alternative<BinnedRequest>(reduction.what);
  });
}

std::vector<ImageShape> image_shapes(const ReductionRequest& request) {
  std::vector<ImageShape> shapes;
  const auto add = [&](const auto& given) {
    if (given) shapes.push_back({given.origin, given.image->shape});
  };
  add(request.mask);
  for (const Reduction& reduction : request.reductions) {
    if (const auto* binned = std::get_if<BinnedRequest>(&reduction.what)) {
      add(binned->corrections.flat);
      add(binned->corrections.dark);
    } else if (const auto* regions = std::get_if<RegionsRequest>(&reduction.what)) {
      add(regions->labels);
    }
  }
  return shapes;
}

std::optional<Shape> expected_shape(const ReductionRequest& request) {
  const std::vector<ImageShape> shapes = image_shapes(request);
  if (!shapes.empty()) return shapes.front().shape;
  return request.geometry ? request.geometry->detector.shape : std::nullopt;
}

std::vector<std::string> monitor_names(const ReductionRequest& request) {
  std::vector<std::string> names;
  for (const Reduction& reduction : request.reductions) {
    const auto* binned = std::get_if<BinnedRequest>(&reduction.what);
    if (!binned) continue;
    for (const std::string& name : binned->normalize_by.monitor) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  }
  return names;
}

}  // namespace ringstream
