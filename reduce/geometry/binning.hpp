#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/thread_pool.hpp"
#include "reduce/engine/sparse_matrix.hpp"
#include "reduce/geometry/geometry.hpp"

namespace ringstream {

/// The most bins, and the most weights (8 bytes each), of one reduction.
inline constexpr std::size_t max_bins = std::size_t{1} << 22U;
inline constexpr std::size_t max_matrix_entries = std::size_t{1} << 28U;

enum class Split : std::uint8_t { none, bbox, full };

struct Range {
  double low = 0;
  double high = 0;

  friend bool operator==(const Range&, const Range&) = default;
};

struct AxisRequest {
  /// pyFAI's name of the unit.
  std::string unit;
  std::size_t bins = 0;
  /// By default as pyFAI finds it. An azimuthal range may cross ±180°.
  std::optional<Range> range;
  bool logarithmic = false;
  /// If not empty, replaces `bins`, `range` and `logarithmic`.
  std::vector<double> edges;

  friend bool operator==(const AxisRequest&, const AxisRequest&) = default;
};

/// Fibre axes, in degrees.
struct GrazingIncidence {
  double incident_angle = 0;
  double tilt_angle = 0;
  /// pyFAI's, 1 to 8.
  int sample_orientation = 1;

  friend bool operator==(const GrazingIncidence&, const GrazingIncidence&) = default;
};

struct BinningRequest {
  enum class Kind : std::uint8_t {
    pattern,  ///< Along `radial`, within `azimuthal.range`.
    profile,  ///< Along `azimuthal`, within `radial.range`. `radial.bins` is not used.
    cake,     ///< [azimuthal, radial].
    map,      ///< [q⊥, q∥]: `radial` is q∥ (qip_nm^-1, qip_A^-1) and `azimuthal` is q⊥ (qoop_…).
  };

  Kind kind = Kind::pattern;
  AxisRequest radial{.unit = "q_nm^-1"};
  AxisRequest azimuthal{.unit = "chi_deg"};
  Split split = Split::bbox;
  /// Turns a full circle of slices so that the first is centred on this azimuth, in degrees.
  std::optional<double> first_slice_centre;
  GrazingIncidence grazing;

  friend bool operator==(const BinningRequest&, const BinningRequest&) = default;
};

struct Axis {
  std::string unit;
  std::vector<double> centres;
  std::vector<double> edges;
};

struct Binning {
  /// Bin = azimuthal index · radial bins + radial index. Pixels are in the frame's order.
  std::shared_ptr<const SparseMatrix> matrix;
  std::optional<Axis> radial;
  std::optional<Axis> azimuthal;
};

/// Throws `InputError` if it is wrong whatever the frame: an unknown unit, an empty range, too many bins.
void check_binning(const BinningRequest& request);

/// Where every pixel of a frame lies. Keeps the coordinates that it computes, for the next request.
class PixelMap {
 public:
  /// With `flip_rows` the geometry describes the frame upside down. All images here are in the frame's own order.
  PixelMap(const Geometry& geometry, Shape frame, bool flip_rows, ThreadPool& pool);
  ~PixelMap();
  PixelMap(const PixelMap&) = delete;
  PixelMap& operator=(const PixelMap&) = delete;

  /// `range_mask` decides the default ranges, and its pixels get no weights.
  Binning bin(const BinningRequest& request, const Mask& range_mask);

  /// Each pixel centre's coordinate in a radial or azimuthal unit.
  Image<double> centres(const std::string& unit);
  Image<float> solid_angle();
  /// `offset` is in radians.
  Image<float> polarization(double factor, double offset);
  /// In radians.
  double largest_two_theta();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringstream
