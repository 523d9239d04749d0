#pragma once

#include <cstdint>

#include "reduce/engine/fixed_point.hpp"

namespace ringstream::gpu {

/// A tile is one bitshuffle block of the detectors' size.
inline constexpr std::uint32_t tile_bytes = 8192;

/// Where a tile's pixels lie in shared memory once its bit planes are transposed in place.
///
/// A column is one 32-bit word of every plane, and holds 32 pixels. They are not put back in order: the matrix stores
/// their addresses instead. Pixels of 32 bits become two arrays of 16-bit halves, the high one `high_offset` later.
struct TileLayout {
  std::uint32_t bits;

  static constexpr std::uint32_t high_offset = tile_bytes / 2;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t pixels() const { return 8 * tile_bytes / bits; }
  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t columns() const { return pixels() / 32; }
  /// The planes that are transposed together.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t rows() const { return bits < 16 ? bits : 16; }

  /// Neighbouring pixels share a column, so the columns are swizzled to spread them over the banks.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t word_of(std::uint32_t row, std::uint32_t column) const {
    return row * columns() + (column ^ (row % 8));
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t address_of(std::uint32_t pixel) const {
    return 4 * word_of(pixel % rows(), pixel / 32) + pixel % 32 / rows() * (rows() / 8);
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE constexpr std::uint32_t pixel_at(std::uint32_t address) const {
    const std::uint32_t row = address / 4 / columns();
    const std::uint32_t column = (address / 4 % columns()) ^ (row % 8);
    return 32 * column + row + address % 4 / (rows() / 8) * rows();
  }
};

/// Four lanes, a quad, share a run and take one frame each. Their sums are neighbours in memory, so one 32-byte
/// transaction carries four atomic additions.
inline constexpr std::uint32_t quad_frames = 4;
inline constexpr std::uint32_t quads_per_warp = 8;
/// A tile's runs are dealt into this many streams, each for one warp.
inline constexpr std::uint32_t streams_per_tile = 8;
/// Rows of steps are loaded this many at a time, one load ahead. Streams and their array are padded to suit.
inline constexpr std::uint32_t rows_per_load = 4;

/// Two entries of one run. A stream is rows of `quads_per_warp` steps, whose runs all end in the same row.
struct alignas(16) Step {
  static constexpr std::uint32_t ends_run = 1U << 31U;

  /// 0 where a run is padded.
  std::uint32_t first_weight;
  std::uint32_t second_weight;
  /// The first entry's in the low half, the second's in the high half.
  std::uint32_t addresses;
  /// With `ends_run` in the run's last step.
  std::uint32_t accumulator;
};

/// The same weights pixel after pixel, for all of a plan's matrices together.
struct alignas(8) PixelEntry {
  static constexpr std::uint32_t counting = 1U << 29U;
  static constexpr std::uint32_t poisson = 1U << 30U;
  static constexpr std::uint32_t extrema = 1U << 31U;
  static constexpr std::uint32_t accumulator_mask = counting - 1;

  std::uint32_t weight;
  /// Among the plan's accumulators, with what its matrix asks for in the top bits.
  std::uint32_t accumulator;
};

}  // namespace ringstream::gpu
