#include "simulate/scene_camera.hpp"

#include <cmath>
#include <numbers>

#include "simulate/counting_noise.hpp"

namespace ringstream {
namespace {

constexpr std::size_t scene_profile_points = 4096;

/// `wavelength` is in metres and `q` in 1/nm.
double scene_two_theta(double q, double wavelength) {
  return 2 * std::asin(q * 1e9 * wavelength / (4 * std::numbers::pi));
}

/// A small detector has the beam near a corner, so that its few pixels still tell the rings apart. A film scatters
/// only upwards, so it has the beam near the last row.
Geometry scene_geometry(const Detector& detector, const Scene& scene) {
  const Shape shape = *detector.shape;
  const bool small = std::min(shape.rows, shape.columns) < 400;
  const double height = static_cast<double>(shape.rows) * detector.pixel_height;
  const double width = static_cast<double>(shape.columns) * detector.pixel_width;
  Geometry geometry{.detector = detector,
                    .poni1 = (small ? 0.125 : 0.42) * height,
                    .poni2 = (small ? 0.125 : 0.45) * width,
                    .wavelength = scene.wavelength() / 1e9};
  if (scene.is_film()) geometry.poni1 = 0.875 * height;
  const double reach = std::hypot(std::max(geometry.poni1, height - geometry.poni1), width - geometry.poni2);
  geometry.distance = std::ceil(reach / std::tan(scene_two_theta(scene.q_max(), *geometry.wavelength)) * 1e6) / 1e6;
  return geometry;
}

}  // namespace

SceneCamera::SceneCamera(const SyntheticOptions& options, const Scene& scene)
    : geometry_(scene_geometry(simulated_model(options), scene)),
      format_{.shape = *geometry_.detector.shape, .type = options.type, .codec = options.codec},
      header_(simulated_header(geometry_, options.type, gap_mask(geometry_.detector, format_.shape))),
      places_(format_.shape),
      solid_angles_(format_.shape),
      means_(format_.shape) {
  const Detector& detector = geometry_.detector;
  const double two_k = 4 * std::numbers::pi / scene.wavelength();
  ring_sigma_ = std::max(0.1, two_k / 2 * detector.pixel_width / geometry_.distance);
  pool_.for_each(format_.shape.rows, [&](std::size_t row) {
    const double y = (static_cast<double>(row) + 0.5) * detector.pixel_height - geometry_.poni1;
    const bool shaded = scene.is_film() && -y < geometry_.distance * std::tan(Scene::incident_angle);
    for (std::size_t column = 0; column < format_.shape.columns; ++column) {
      const double x = (static_cast<double>(column) + 0.5) * detector.pixel_width - geometry_.poni2;
      const double two_theta = std::atan2(std::hypot(x, y), geometry_.distance);
      const double place = two_k * std::sin(two_theta / 2) / scene.q_max() * scene_profile_points - 0.5;
      places_.at(row, column) = std::clamp(place, 0.0, scene_profile_points - 1.001);
      solid_angles_.at(row, column) = shaded ? 0 : static_cast<float>(std::pow(std::cos(two_theta), 3));
    }
  });
}

void SceneCamera::add_spot(const Scene::Spot& spot) {
  const double sigma = spot.sigma;
  const long reach = std::lround(5 * sigma);
  const double radius = geometry_.distance * std::tan(scene_two_theta(spot.q, *geometry_.wavelength));
  const double down = (geometry_.poni1 + radius * std::sin(spot.azimuth)) / geometry_.detector.pixel_height - 0.5;
  const double across = (geometry_.poni2 + radius * std::cos(spot.azimuth)) / geometry_.detector.pixel_width - 0.5;
  const auto last_row = std::min(std::lround(down) + reach, static_cast<long>(format_.shape.rows) - 1);
  const auto last_column = std::min(std::lround(across) + reach, static_cast<long>(format_.shape.columns) - 1);
  for (long row = std::max(0L, std::lround(down) - reach); row <= last_row; ++row) {
    for (long column = std::max(0L, std::lround(across) - reach); column <= last_column; ++column) {
      const double offset = std::hypot(static_cast<double>(row) - down, static_cast<double>(column) - across) / sigma;
      means_.at(row, column) += spot.counts / (2 * std::numbers::pi * sigma * sigma) * std::exp(-offset * offset / 2);
    }
  }
}

Buffer SceneCamera::expose(const Scene& scene, std::uint64_t frame, std::uint64_t seed) {
  const std::vector<double> profile = scene.counts(frame, ring_sigma_, scene_profile_points);
  const std::size_t columns = format_.shape.columns;
  pool_.for_each(format_.shape.rows, [&](std::size_t row) {
    for (std::size_t pixel = row * columns; pixel < (row + 1) * columns; ++pixel) {
      const double place = places_.values[pixel];
      const auto below = static_cast<std::size_t>(place);
      const double rise = (profile[below + 1] - profile[below]) * (place - static_cast<double>(below));
      means_.values[pixel] = (profile[below] + rise) * solid_angles_.values[pixel];
    }
  });
  for (const Scene::Spot& spot : scene.spots(frame)) add_spot(spot);

  const Mask& gaps = *header_.channels.front().mask;
  const Buffer bytes = Buffer::allocate(format_.frame_bytes());
  visit_type(format_.type, [&]<typename Pixel>(Pixel) {
    const std::span<Pixel> pixels = bytes.as<Pixel>();
    pool_.for_each(format_.shape.rows, [&](std::size_t row) {
      CountingNoise noise(scramble(scramble(seed) + frame) + row);
      for (std::size_t pixel = row * columns; pixel < (row + 1) * columns; ++pixel) {
        const double count = std::min<double>(noise.draw(means_.values[pixel]), most_simulated_count<Pixel>());
        pixels[pixel] = gaps.values[pixel] != 0 ? gap_marker<Pixel>() : static_cast<Pixel>(count);
      }
    });
  });
  return format_.codec == Codec::raw ? bytes : Buffer::copy_of<std::byte>(encode_chunk(format_, bytes.bytes()));
}

}  // namespace ringstream
