#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "products/graph.hpp"
#include "reduce/motion/motion.hpp"

namespace ringstream {

/// What is known of pixels that no one matrix bins, as on a goniometer. It tells about how far they correlate bins.
struct MovingPixels {
  /// `motion` may be null.
  static MovingPixels of(const Geometry& geometry, const Motion* motion);
  /// Those that were noted for a product, or else those of the graph's own detector if that moves.
  static std::optional<MovingPixels> find(const GraphBuilder& graph, const std::string& product);

  /// For a product whose detector is not the graph's own.
  void note(GraphBuilder& graph, const std::string& product) const;

  /// Both are in metres. The distance is NaN if each frame has its own.
  double size = 0;
  double distance = NAN;
};

}  // namespace ringstream
