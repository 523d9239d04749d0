#include "server/live/detector_angles.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "reduce/geometry/placement.hpp"
#include "server/json_bodies.hpp"
#include "server/live/topics.hpp"

namespace ringstream::live {
namespace {

constexpr std::size_t most_steps_across_window = 96;

std::array<double, 3> step_between(LabPoint from, LabPoint to) { return {to.x - from.x, to.y - from.y, to.z - from.z}; }

/// From a pixel near the beam, as if the detector went on as it is there.
std::optional<std::pair<double, double>> beam_near(const Placement& placement, double row, double column,
                                                   double reach) {
  const auto at = [&](double down, double across) {
    LabPoint point;
    placement.place(row + down, column + across, Rounding::float64, {&point, 1});
    return point;
  };
  const LabPoint centre = at(0, 0);
  const auto along_row = step_between(at(0, -0.25), at(0, 0.25));
  const auto along_column = step_between(at(-0.25, 0), at(0.25, 0));
  const double area = 2 * (along_row[0] * along_column[1] - along_row[1] * along_column[0]);
  const double columns = (centre.y * along_column[0] - centre.x * along_column[1]) / area;
  const double rows = (centre.x * along_row[1] - centre.y * along_row[0]) / area;
  if (centre.z > 0 && std::hypot(columns, rows) <= reach) return std::pair(column + columns, row + rows);
  return std::nullopt;
}

}  // namespace

nlohmann::json detector_plane_json(const Recipe& recipe) {
  // The recipe's geometry is not that of the frames if they have their own.
  if (!recipe.provenance().geometry || recipe.provenance().motion) return nullptr;
  Geometry geometry = *recipe.provenance().geometry;
  const auto positions = std::exchange(geometry.detector.positions, nullptr);
  if (positions && !positions->form.flat) return nullptr;
  geometry.parallax = false;
  const Plan& plan = *recipe.plans().front().plan;
  nlohmann::json plane = detector_plane_json(geometry, plan.shape, plan.rows_reversed);
  if (positions) plane["nominal"] = true;
  return plane;
}

nlohmann::json detector_plane_json(const Geometry& geometry, Shape frame, bool rows_reversed) {
  const Placement placement(geometry, frame, rows_reversed);
  std::array<LabPoint, 2> top;
  std::array<LabPoint, 1> below;
  placement.place(0, 0, Rounding::float64, top);
  placement.place(1, 0, Rounding::float64, below);
  return {{"corner", step_between({}, top[0])},
          {"column", step_between(top[0], top[1])},
          {"row", step_between(top[0], below[0])}};
}

nlohmann::json describe_placement(const Picture& picture, const PixelWindow& window, std::vector<Array>& arrays) {
  nlohmann::json description{{"wavelength", nullptr}, {"plane", nullptr}, {"beam", nullptr}};
  if (!picture.geometry) return description;
  const Geometry& geometry = *picture.geometry;
  const Shape frame = picture.batch.format.shape;
  description["wavelength"] = or_null(geometry.wavelength);
  if (!geometry.detector.positions && !geometry.parallax) {
    description["plane"] = detector_plane_json(geometry, frame, picture.rows_reversed);
    return description;
  }
  const Placement placement(geometry, frame, picture.rows_reversed);
  const std::size_t down = std::min(window.size.rows, most_steps_across_window);
  const std::size_t across = std::min(window.size.columns, most_steps_across_window);
  const double row_step = static_cast<double>(window.size.rows) / static_cast<double>(down);
  const double column_step = static_cast<double>(window.size.columns) / static_cast<double>(across);
  std::vector<float> points;
  double least = HUGE_VAL;
  std::optional<std::pair<double, double>> beam;
  for (std::size_t line = 0; line <= down; ++line) {
    for (std::size_t step = 0; step <= across; ++step) {
      const double row = static_cast<double>(window.top) + static_cast<double>(line) * row_step;
      const double column = static_cast<double>(window.left) + static_cast<double>(step) * column_step;
      LabPoint point;
      placement.place(row, column, Rounding::float64, {&point, 1});
      for (const double part : {point.x, point.y, point.z}) points.push_back(static_cast<float>(part));
      const double angle = std::atan2(std::hypot(point.x, point.y), point.z);
      if (angle < least) std::tie(least, beam) = std::pair(angle, std::pair(column, row));
    }
  }
  arrays.push_back(array_of("points", points, {down + 1, across + 1, 3}));
  // Each round starts nearer, where the detector is more as it is at the beam.
  for (int round = 0; beam && round < 3; ++round) {
    beam = beam_near(placement, beam->second, beam->first, 2 * std::max(row_step, column_step));
  }
  if (beam) description["beam"] = {{"column", beam->first}, {"row", beam->second}};
  return description;
}

nlohmann::json centre_of_pixel(const Picture& picture, std::size_t row, std::size_t column) {
  if (!picture.geometry) return nullptr;
  const Shape frame = picture.batch.format.shape;
  std::vector<LabPoint> points(frame.columns);
  Placement(*picture.geometry, frame, picture.rows_reversed).centres(row, points);
  return step_between({}, points[column]);
}

}  // namespace ringstream::live
