#include "products/binning/moving_pixels.hpp"

#include <nlohmann/json.hpp>

namespace ringstream {
namespace {

std::string moving_pixels_key(const std::string& product) { return "the moving pixels of " + product; }

}  // namespace

MovingPixels MovingPixels::of(const Geometry& geometry, const Motion* motion) {
  MovingPixels pixels{.size = std::sqrt(geometry.detector.pixel_height * geometry.detector.pixel_width),
                      .distance = geometry.distance};
  if (motion == nullptr || !motion->has_goniometer()) return pixels;
  const Formula& distance = motion->goniometer.front();
  pixels.distance = distance.variables().empty() ? distance({}) : blank_value<double>();
  return pixels;
}

std::optional<MovingPixels> MovingPixels::find(const GraphBuilder& graph, const std::string& product) {
  if (const auto noted = graph.findings.find(moving_pixels_key(product)); noted != graph.findings.end()) {
    const nlohmann::json numbers = nlohmann::json::parse(noted->second);
    return MovingPixels{numbers[0].get<double>(),
                        numbers[1].is_null() ? blank_value<double>() : numbers[1].get<double>()};
  }
  const ReductionRequest& request = graph.request;
  if (!request.geometry || !request.motion || !request.motion->moves_detector()) return std::nullopt;
  return of(*request.geometry, request.motion.get());
}

void MovingPixels::note(GraphBuilder& graph, const std::string& product) const {
  graph.findings[moving_pixels_key(product)] = nlohmann::json::array({size, distance}).dump();
}

}  // namespace ringstream
