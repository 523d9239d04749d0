#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "reduce/geometry/geometry.hpp"
#include "reduce/geometry/parallax.hpp"

namespace ringstream {

/// In metres from the sample: z along the beam, y up.
struct LabPoint {
  double x = 0;
  double y = 0;
  double z = 0;
};

/// pyFAI holds some positions on the detector in float32, and its numbers cannot be had without doing the same.
enum class Rounding : std::uint8_t { float64, float32 };

/// Where the points of a frame lie in space. Rows and columns count pixels from the frame's outer corner.
class Placement {
 public:
  Placement(const Geometry& geometry, Shape frame, bool flip_rows);

  /// Fills `points` with those of `row` at `column`, `column` + 1 and so on.
  void place(double row, double column, Rounding rounding, std::span<LabPoint> points) const;
  /// Relative to a pixel at the PONI.
  void solid_angles(std::size_t row, std::span<float> values) const;

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] Shape frame() const { return frame_; }
  [[nodiscard]] bool flip_rows() const { return flip_rows_; }

 private:
  struct Plane {
    LabPoint along_u;
    LabPoint along_v;
    LabPoint poni;

    /// From metres down and across the detector, counted from the PONI.
    [[nodiscard]] LabPoint at(double u, double v) const {
      return {.x = u * along_u.x + v * along_v.x + poni.x,
              .y = u * along_u.y + v * along_v.y + poni.y,
              .z = u * along_u.z + v * along_v.z + poni.z};
    }
  };

  [[nodiscard]] double detector_row(double row) const;
  [[nodiscard]] double detector_column(double column) const;
  [[nodiscard]] LabPoint with_parallax(double u, double v) const;
  [[nodiscard]] LabPoint with_parallax(float u, float v) const;

  Geometry geometry_;
  Shape frame_;
  bool flip_rows_;
  std::optional<Parallax> parallax_;
  Plane plane_;
  /// At the distance rounded to float32.
  Plane float32_plane_;
};

}  // namespace ringstream
