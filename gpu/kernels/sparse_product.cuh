#pragma once

// Multiplies tiles of pixels in shared memory by their part of a matrix. A warp takes one stream of steps.

#include "gpu/kernels/bit_planes.cuh"

namespace ringstream::gpu {

/// A quad's four frames then lie eight banks apart.
inline constexpr std::uint32_t tile_stride = tile_bytes + 32;

/// The steps of one lane's quad.
struct StepRange {
  const Step* first;
  std::uint32_t rows;

  __device__ StepRange(const DeviceMatrix& matrix, std::uint32_t stream) {
    const std::uint32_t start = __ldg(matrix.stream_starts + stream);
    rows = __ldg(matrix.stream_starts + stream + 1) - start;
    first = matrix.steps + std::size_t{start} * quads_per_warp + lane_index() / quad_frames;
  }

  __device__ Step operator[](std::uint32_t row) const {
    const uint4 words = __ldg(reinterpret_cast<const uint4*>(first + row * quads_per_warp));
    return {words.x, words.y, words.z, words.w};
  }
};

template <Variance Model>
__device__ std::uint32_t variance_factor(std::uint32_t count) {
  // The Poisson floor of one count is in the static sums.
  return Model == Variance::poisson ? max(static_cast<int>(count) - 1, 0) : count;
}

/// The common work: the low 16 bits of every pixel, with flagged ones cleared. Each lane takes `Quads` frames.
template <std::uint32_t Bits, std::uint32_t Quads, Variance Model>
__device__ void sum_counts(const StepRange& steps, const std::uint8_t* tile, const DeviceSums& sums,
                           std::size_t first_sum) {
  std::uint64_t signal[Quads] = {};
  std::uint64_t variance[Quads] = {};
  const auto add = [&](std::uint32_t weight, std::uint32_t address) {
#pragma unroll
    for (std::uint32_t quad = 0; quad < Quads; ++quad) {
      const std::uint32_t count = low_half_at<Bits>(tile + quad * quad_frames * tile_stride, address);
      signal[quad] += std::uint64_t{weight} * count;
      if (Model != Variance::none)
        variance[quad] += std::uint64_t{squared_weight(weight)} * variance_factor<Model>(count);
    }
  };

  static_assert(steps_ahead == 2);
  Step next = steps[0];
  Step after_next = steps[1];
#pragma unroll 3
  for (std::uint32_t row = 0; row < steps.rows; ++row) {
    const Step step = next;
    next = after_next;
    after_next = steps[row + steps_ahead];
    add(step.first_weight, step.addresses & 0xffffU);
    add(step.second_weight, step.addresses >> 16U);
    if ((step.accumulator & Step::ends_run) == 0) continue;
#pragma unroll
    for (std::uint32_t quad = 0; quad < Quads; ++quad) {
      const std::size_t index =
          first_sum + (quad * sums.accumulators + (step.accumulator & ~Step::ends_run)) * quad_frames;
      add_unless_zero(sums.signal + index, signal[quad]);
      if (Model != Variance::none) add_unless_zero(sums.variance + index, variance[quad]);
      signal[quad] = variance[quad] = 0;
    }
  }
}

/// One frame's tile, for the rare work.
struct RareTile {
  const std::uint8_t* pixels;
  /// A bit for each pixel.
  const std::uint32_t* flagged;
  std::uint32_t first_pixel;
};

/// One run's rare work: the shares of flagged pixels, the high halves of large counts, and extrema.
template <std::uint32_t Bits>
class RareRun {
 public:
  __device__ void add(const DeviceMatrix& matrix, const RareTile& tile, std::uint32_t accumulator, std::uint32_t weight,
                      std::uint32_t address) {
    if (weight == 0) return;
    const std::uint32_t pixel = TileLayout{Bits}.pixel_at(address);
    if ((tile.flagged[pixel / 32] >> (pixel % 32) & 1U) != 0) {
      take_back(matrix, matrix.accumulators[accumulator], weight, tile.first_pixel + pixel);
    } else if (Bits == 32 || matrix.extrema) {
      add_count(matrix, weight, pixel_at<Bits>(tile.pixels, address));
    }
  }

  __device__ void flush(const DeviceSums& sums, std::size_t index) {
    if (!touched_) return;
    RareSums& rare = sums.rare[index];
    sums.has_rare[index] = 1;
    add_unless_zero(sums.variance + index, -floor_excess_);
    add_unless_zero(&rare.signal_high, own_.signal_high);
    add_unless_zero(&rare.variance_high, own_.variance_high);
    add_unless_zero(&rare.lost_normalization, own_.lost_normalization);
    add_unless_zero(&rare.lost_dark, own_.lost_dark);
    add_unless_zero(&rare.lost_floor, own_.lost_floor);
    if (own_.maximum_plus_one != 0) {
      atomicMax(&rare.inverted_minimum, own_.inverted_minimum);
      atomicMax(&rare.maximum_plus_one, own_.maximum_plus_one);
    }
    *this = {};
  }

 private:
  __device__ void take_back(const DeviceMatrix& matrix, const Accumulator& fixed, std::uint32_t weight,
                            std::uint32_t pixel) {
    touched_ = true;
    const float normalization = matrix.normalization != nullptr ? matrix.normalization[pixel] : 1.0F;
    own_.lost_normalization += share_of(weight, normalization, fixed.normalization_scale);
    if (matrix.dark != nullptr) own_.lost_dark += share_of(weight, matrix.dark[pixel], fixed.dark_scale);
    if (matrix.variance == Variance::poisson) own_.lost_floor += squared_weight(weight);
  }

  __device__ void add_count(const DeviceMatrix& matrix, std::uint32_t weight, std::uint32_t count) {
    if (matrix.extrema) {
      touched_ = true;
      own_.inverted_minimum = max(own_.inverted_minimum, ~count);
      own_.maximum_plus_one = max(own_.maximum_plus_one, count + 1);
    }
    const std::uint32_t high = count >> 16U;
    if (high == 0) return;
    touched_ = true;
    own_.signal_high += std::uint64_t{weight} * high;
    if (matrix.variance != Variance::none) own_.variance_high += std::uint64_t{squared_weight(weight)} * high;
    // `sum_counts` saw a low half of zero, and so did not take off the floor.
    if (matrix.variance == Variance::poisson && (count & 0xffffU) == 0) floor_excess_ += squared_weight(weight);
  }

  RareSums own_{};
  std::uint64_t floor_excess_ = 0;
  bool touched_ = false;
};

template <std::uint32_t Bits>
__device__ void sum_rare(const DeviceMatrix& matrix, const StepRange& steps, const RareTile& tile,
                         const DeviceSums& sums, std::size_t first_sum) {
  RareRun<Bits> run;
  Step next = steps[0];
#pragma unroll 1
  for (std::uint32_t row = 0; row < steps.rows; ++row) {
    const Step step = next;
    next = steps[row + 1];
    const std::uint32_t accumulator = step.accumulator & ~Step::ends_run;
    run.add(matrix, tile, accumulator, step.first_weight, step.addresses & 0xffffU);
    run.add(matrix, tile, accumulator, step.second_weight, step.addresses >> 16U);
    if ((step.accumulator & Step::ends_run) != 0) run.flush(sums, first_sum + accumulator * quad_frames);
  }
}

}  // namespace ringstream::gpu
