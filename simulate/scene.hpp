#pragma once

// Measurements whose truth is known. docs/reference/simulator.md states it.

#include <cstdint>
#include <numbers>
#include <set>
#include <string_view>
#include <vector>

#include "core/shape.hpp"
#include "storage/frames/frame_writer.hpp"

namespace ringstream {

enum class SceneKind : std::uint8_t { saxs, buffer, water, empty, glassy_carbon, heating, raster, film };
inline constexpr std::string_view scene_names = "saxs|buffer|water|empty|glassy_carbon|heating|raster|film";

/// One series. Lengths are in nm and q is in 1/nm.
struct Scene {
  SceneKind kind = SceneKind::saxs;
  std::uint64_t frames = 20;
  /// Multiplies the beam.
  double flux = 1;
  std::set<std::uint64_t> bubbles;
  std::set<std::uint64_t> beam_lost;
  Shape grid;
  bool snake = false;

  /// A Bragg spot, with the mean of all its counts.
  struct Spot {
    double q = 0;
    /// In radians.
    double azimuth = 0;
    double counts = 0;
    /// In pixels.
    double sigma = 0.8;
  };

  /// Between the beam and the film, in radians. The film's surface faces the detector's first row.
  static constexpr double incident_angle = 0.2 * std::numbers::pi / 180;

  [[nodiscard]] bool is_small_angle() const { return kind < SceneKind::heating; }
  [[nodiscard]] bool is_film() const { return kind == SceneKind::film; }
  [[nodiscard]] double wavelength() const { return is_small_angle() || is_film() ? 0.1 : 0.05; }
  /// At the detector's farthest corner.
  [[nodiscard]] double q_max() const {
    if (is_small_angle()) return 3.5;
    return is_film() ? 40 : 60;
  }
  [[nodiscard]] std::string_view sample() const;

  /// In kelvin. `frame` is whole in the middle of an exposure, and may lie outside the series.
  [[nodiscard]] double temperature(double frame) const;
  [[nodiscard]] std::vector<StatedValue> values(std::uint64_t frame) const;
  /// Of a small-angle scene, in 1/cm: what is left once the buffer or the cell has been subtracted.
  [[nodiscard]] double true_intensity(double q) const;
  /// The mean count of a pixel whose solid angle is that of one in the beam, in the middle of `points` equal steps
  /// from 0 to `q_max`.
  [[nodiscard]] std::vector<double> counts(std::uint64_t frame, double ring_sigma, std::size_t points) const;
  [[nodiscard]] std::vector<Spot> spots(std::uint64_t frame) const;
};

}  // namespace ringstream
