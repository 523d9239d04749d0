#include "reduce/recipe/request.hpp"

#include <algorithm>

#include "reduce/motion/motion.hpp"
#include "reduce/recipe/recipe.hpp"

namespace ringstream {
namespace {

void add_new_names(const std::vector<std::string>& more, std::vector<std::string>& names) {
  for (const std::string& name : more) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
}

}  // namespace

OutputDescription describe_by_arrays(const Patterns& patterns) {
  // A sum's stamps stand in this order, and an operator's own arrays follow the stamps.
  const std::vector<Array>& arrays = patterns.arrays;
  const bool of_sums = arrays.size() > 5 && arrays[3].name == "last_frame" && arrays[4].name == "frame_count";
  return {.name = patterns.name, .layout = patterns, .row_per_frame = !of_sums};
}

bool needs_geometry(const ReductionRequest& request) {
  return std::ranges::any_of(request.reductions, [](const Reduction& one) { return !one.needs.units.empty(); });
}

bool fails_without_geometry(const ReductionRequest& request) {
  return std::ranges::any_of(request.reductions, [](const Reduction& one) {
    return !one.needs.units.empty() && !one.needs.geometry_is_optional;
  });
}

bool values_give_place(const ReductionRequest& request) { return request.motion && request.motion->moves_detector(); }

bool values_give_wavelength(const ReductionRequest& request) { return request.motion && request.motion->wavelength; }

std::vector<ImageShape> image_shapes(const ReductionRequest& request) {
  std::vector<ImageShape> shapes;
  const auto add = [&](const auto& given) {
    if (given) shapes.push_back({given.origin, given.image->shape, given.field});
  };
  add(request.mask);
  for (const Reduction& reduction : request.reductions) {
    add(reduction.needs.flat);
    add(reduction.needs.dark);
    add(reduction.needs.labels);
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
  for (const Reduction& reduction : request.reductions) add_new_names(reduction.needs.monitors, names);
  return names;
}

std::map<std::string, std::vector<std::string>> monitor_formulas(const ReductionRequest& request) {
  std::map<std::string, std::vector<std::string>> all;
  for (const Reduction& one : request.reductions) {
    all.insert(one.needs.monitor_formulas.begin(), one.needs.monitor_formulas.end());
  }
  return all;
}

std::vector<std::string> needed_values(const ReductionRequest& request) {
  std::vector<std::string> names = monitor_names(request);
  for (const Reduction& reduction : request.reductions) add_new_names(reduction.needs.values, names);
  if (request.motion) add_new_names(request.motion->positions, names);
  return names;
}

}  // namespace ringstream
