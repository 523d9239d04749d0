#include "simulate/scene.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "simulate/powder.hpp"

namespace ringstream {
namespace {

struct SceneSample {
  std::string_view name;
  double i0;
  double transmission;
  /// In cm.
  double thickness;
};

/// In the order of `SceneKind`. Glassy carbon scatters so strongly that the beam is attenuated for it.
constexpr std::array<SceneSample, 8> scene_samples{{{"spheres", 1e5, 0.66, 0.1},
                                                    {"buffer", 1.08e5, 0.67, 0.1},
                                                    {"water", 0.95e5, 0.68, 0.1},
                                                    {"empty_cell", 1.04e5, 0.9, 0.1},
                                                    {"glassy_carbon", 2e3, 0.75, 0.1055},
                                                    {"ceria_heated", 1e5, 1, 0},
                                                    {"ceria_with_crystal", 1e5, 1, 0},
                                                    {"film", 1e5, 1, 0}}};

/// Counts for each count of the transmitted beam, each cm of sample and each 1/cm of intensity.
constexpr double scene_detector_constant = 0.2;
constexpr double scene_water_intensity = 0.01632;
constexpr double scene_buffer_intensity = 0.017;

const SceneSample& sample_of(const Scene& scene) { return scene_samples.at(static_cast<std::size_t>(scene.kind)); }

double scene_i0(const Scene& scene, std::uint64_t frame) {
  const auto index = static_cast<double>(frame);
  const double drift = 1 - 0.1 * index / static_cast<double>(scene.frames) + 0.03 * std::sin(0.9 * index);
  return std::round(sample_of(scene).i0 * scene.flux * drift * (scene.beam_lost.contains(frame) ? 1e-3 : 1));
}

double sphere_form_factor(double q, double gyration_radius) {
  const double x = q * gyration_radius * std::sqrt(5.0 / 3);
  const double amplitude = x < 1e-2 ? 1 - x * x / 10 : 3 * (std::sin(x) - x * std::cos(x)) / (x * x * x);
  return amplitude * amplitude;
}

/// Debye and Bueche's curve of a two-phase material.
double two_phase_curve(double q, double knee) { return 1 / std::pow(1 + q * q / (knee * knee), 2); }

/// All that lies in the beam, in 1/cm of the sample's thickness.
double small_angle_intensity(const Scene& scene, double q, bool bubble) {
  double intensity = scene.true_intensity(q);
  if (scene.kind == SceneKind::saxs) intensity += scene_buffer_intensity;
  if (scene.kind != SceneKind::glassy_carbon && scene.kind != SceneKind::empty) {
    intensity += Scene{.kind = SceneKind::empty}.true_intensity(q);
  }
  return intensity + (bubble ? 2 * two_phase_curve(q, 0.25) : 0);
}

struct RasterPoint {
  double column = 0;
  double row = 0;
};

RasterPoint raster_point(const Scene& scene, std::uint64_t frame) {
  const std::uint64_t row = frame / scene.grid.columns % scene.grid.rows;
  const std::uint64_t step = frame % scene.grid.columns;
  const bool backwards = scene.snake && row % 2 == 1;
  return {.column = static_cast<double>(backwards ? scene.grid.columns - 1 - step : step),
          .row = static_cast<double>(row)};
}

/// Crystals that all lie on the same face, turned at random about the surface's normal.
std::vector<Scene::Spot> film_spots(const Scene& scene, double i0) {
  const double k = 2 * std::numbers::pi / scene.wavelength();
  std::vector<Scene::Spot> all;
  for (const double in_plane : {10.0, 10 * std::numbers::sqrt2}) {
    for (const double out_of_plane : {7.5, 15.0, 22.5, 30.0}) {
      const double q = std::hypot(in_plane, out_of_plane);
      const double backwards = q * q / (2 * k);
      const double upwards =
          (out_of_plane - backwards * std::sin(Scene::incident_angle)) / std::cos(Scene::incident_angle);
      const double elevation = std::asin(upwards / std::sqrt(q * q - backwards * backwards));
      for (const double azimuth : {-elevation, elevation - std::numbers::pi}) {
        all.push_back({.q = q, .azimuth = azimuth, .counts = 50 * i0 / (q * q), .sigma = 2.5});
      }
    }
  }
  return all;
}

/// The halo of the glass under the film.
std::vector<double> glass_profile(double i0, double q_max, std::size_t points) {
  std::vector<double> profile(points);
  for (std::size_t point = 0; point < points; ++point) {
    const double q = (static_cast<double>(point) + 0.5) * q_max / static_cast<double>(points);
    profile[point] = 2e-5 * i0 * (1 + 2 * std::exp(-std::pow((q - 17) / 5, 2) / 2));
  }
  return profile;
}

}  // namespace

std::string_view Scene::sample() const { return sample_of(*this).name; }

double Scene::temperature(double frame) const {
  if (kind != SceneKind::heating) return is_small_angle() ? 293.15 : 300;
  return 300 + 800 * frame / static_cast<double>(std::max<std::uint64_t>(frames, 2) - 1);
}

std::vector<StatedValue> Scene::values(std::uint64_t frame) const {
  const double i0 = scene_i0(*this, frame);
  std::vector<StatedValue> all{{"i0", i0, "counts"}, {"temperature", temperature(static_cast<double>(frame)), "K"}};
  if (is_small_angle()) {
    const SceneSample& own = sample_of(*this);
    all.push_back({"it", i0 * own.transmission, "counts"});
    all.push_back({"trans", own.transmission, ""});
    all.push_back({"thickness", own.thickness, "cm"});
  } else if (kind == SceneKind::raster) {
    const RasterPoint point = raster_point(*this, frame);
    all.push_back({"x", point.column / 10, "mm"});
    all.push_back({"y", point.row / 10, "mm"});
  }
  return all;
}

double Scene::true_intensity(double q) const {
  if (kind == SceneKind::saxs) return 0.1 * sphere_form_factor(q, 2.5);
  if (kind == SceneKind::buffer) return scene_buffer_intensity;
  if (kind == SceneKind::water) return scene_water_intensity;
  if (kind == SceneKind::empty) return 0.004 + 0.05 * two_phase_curve(q, 0.2);
  return 32 / (1 + std::pow(q / 1.4, 4));
}

std::vector<double> Scene::counts(std::uint64_t frame, double ring_sigma, std::size_t points) const {
  const double i0 = scene_i0(*this, frame);
  if (is_small_angle()) {
    const double scale = scene_detector_constant * i0 * sample_of(*this).transmission * sample_of(*this).thickness;
    const bool bubble = bubbles.contains(frame);
    std::vector<double> profile(points);
    for (std::size_t point = 0; point < points; ++point) {
      const double q = (static_cast<double>(point) + 0.5) * q_max() / static_cast<double>(points);
      profile[point] = scale * small_angle_intensity(*this, q, bubble);
    }
    return profile;
  }
  if (is_film()) return glass_profile(i0, q_max(), points);
  const double kelvin = temperature(static_cast<double>(frame));
  std::vector<double> profile =
      ceria_profile(ceria_lattice * (1 + 1.2e-5 * (kelvin - 300)), ring_sigma, q_max(), points);
  if (kelvin > 700) {
    const double amount = std::min(1.0, (kelvin - 700) / 200);
    add_iron_rings(iron_lattice * (1 + 1.4e-5 * (kelvin - 300)), amount, ring_sigma, q_max(), profile);
  }
  for (double& mean : profile) mean *= 2e-4 * i0;
  return profile;
}

std::vector<Scene::Spot> Scene::spots(std::uint64_t frame) const {
  if (is_film()) return film_spots(*this, scene_i0(*this, frame));
  if (kind != SceneKind::raster) return {};
  const RasterPoint point = raster_point(*this, frame);
  const double across = point.column - std::floor(static_cast<double>(2 * grid.columns) / 3);
  const double down = point.row - std::floor(static_cast<double>(grid.rows) / 3);
  const double square = across * across + down * down;
  if (square > 2) return {};
  std::vector<Spot> all;
  for (const double q : {27.0, 43.0}) {
    for (int degrees = 15; degrees < 360; degrees += 30) {
      all.push_back({q, degrees * std::numbers::pi / 180, 0.2 * scene_i0(*this, frame) / (1 + square)});
    }
  }
  return all;
}

}  // namespace ringstream
