#pragma once

// Multiplies tiles of pixels in shared memory by their part of a matrix. A warp takes one stream of steps.

#include "gpu/kernels/bit_planes.cuh"

namespace ringstream::gpu {

/// A quad's four frames then lie eight banks apart.
inline constexpr std::uint32_t tile_stride = tile_bytes + 32;

/// The steps of one lane's quad.
class StepReader {
 public:
  __device__ StepReader(const DeviceMatrix& matrix, std::uint32_t stream) {
    const std::uint32_t start = __ldg(matrix.stream_starts + stream);
    rows_ = __ldg(matrix.stream_starts + stream + 1) - start;
    next_ =
        reinterpret_cast<const uint4*>(matrix.steps) + std::size_t{start} * quads_per_warp + lane_index() / quad_frames;
  }

  /// Loads complete in no order that can be waited for singly, so each group is taken whole before the next is asked
  /// for; it then arrives while this one is worked on. `visit` is given what `fetch` makes of a step's addresses. A
  /// group's fetches come first, so that they too wait together.
  template <typename Fetch, typename Visit>
  __device__ void for_each(Fetch fetch, Visit visit) {
    uint4 ahead[rows_per_load];
    load(ahead);
#pragma unroll 2
    for (std::uint32_t row = 0; row < rows_; row += rows_per_load) {
      Step steps[rows_per_load];
      decltype(fetch(0)) fetched[rows_per_load][2];
#pragma unroll
      for (std::uint32_t index = 0; index < rows_per_load; ++index) {
        steps[index] = {ahead[index].x, ahead[index].y, ahead[index].z, ahead[index].w};
        fetched[index][0] = fetch(steps[index].addresses & 0xffffU);
        fetched[index][1] = fetch(steps[index].addresses >> 16U);
      }
      load(ahead);
#pragma unroll
      for (std::uint32_t index = 0; index < rows_per_load; ++index) visit(steps[index], fetched[index]);
    }
  }

 private:
  __device__ void load(uint4 (&group)[rows_per_load]) {
#pragma unroll
    for (std::uint32_t index = 0; index < rows_per_load; ++index) group[index] = __ldg(next_ + index * quads_per_warp);
    next_ += rows_per_load * quads_per_warp;
  }

  const uint4* next_;
  std::uint32_t rows_;
};

/// The frames of one lane: `quad_frames` apart in shared memory, and a quad's worth of sums apart in global memory.
template <std::uint32_t Quads>
struct LaneFrames {
  const std::uint8_t* tile;
  /// False where the frame is absent or its tile is done, and what the lane reads of it means nothing.
  bool takes_part[Quads];
  std::size_t first_sum[Quads];
};

// Each is one instruction. Sums wrap around, so that both kinds can be added to the same.

__device__ inline std::uint64_t wide_product(std::uint32_t weight, std::uint32_t count) {
  return std::uint64_t{weight} * count;
}

/// For a weight below 2^31.
__device__ inline std::uint64_t wide_product(std::uint32_t weight, std::int32_t count) {
  return std::int64_t{static_cast<std::int32_t>(weight)} * count;
}

template <std::uint32_t Bits, bool Signed, std::uint32_t Quads, Variance Model>
__device__ void sum_counts(StepReader steps, const LaneFrames<Quads>& frames, const DeviceSums& sums) {
  std::uint64_t signal[Quads] = {};
  std::uint64_t variance[Quads] = {};
  using Counts = std::array<decltype(short_count_at<Bits, Signed>(nullptr, 0)), Quads>;
  const auto fetch = [&](std::uint32_t address) {
    Counts counts;
#pragma unroll
    for (std::uint32_t quad = 0; quad < Quads; ++quad) {
      counts[quad] = short_count_at<Bits, Signed>(frames.tile + quad * quad_frames * tile_stride, address);
    }
    return counts;
  };
  const auto add = [&](std::uint32_t weight, const Counts& counts) {
#pragma unroll
    for (std::uint32_t quad = 0; quad < Quads; ++quad) {
      const auto count = counts[quad];
      signal[quad] += wide_product(weight, count);
      // The Poisson floor of one count is in the static sums.
      const std::uint32_t above_floor = max(static_cast<int>(count) - 1, 0);
      if (Model == Variance::poisson) variance[quad] += wide_product(squared_weight(weight), above_floor);
      if (Model == Variance::counting) variance[quad] += std::uint64_t{squared_weight(weight)} * count;
    }
  };
  steps.for_each(fetch, [&](const Step& step, const Counts* counts) {
    add(step.first_weight, counts[0]);
    add(step.second_weight, counts[1]);
    if ((step.accumulator & Step::ends_run) == 0) return;
#pragma unroll
    for (std::uint32_t quad = 0; quad < Quads; ++quad) {
      // The product drops the flag.
      const std::size_t index = frames.first_sum[quad] + step.accumulator * quad_frames;
      add_if(frames.takes_part[quad], sums.signal + index, signal[quad]);
      if (Model != Variance::none) add_if(frames.takes_part[quad], sums.variance + index, variance[quad]);
      signal[quad] = variance[quad] = 0;
    }
  });
}

/// Extrema are kept as unsigned numbers, from 0 for the least valid count.
template <std::uint32_t Bits, bool Signed>
__device__ std::uint32_t above_lowest(std::uint32_t count) {
  return Signed ? count + sign_bias(Bits) - 1 : count;
}

__device__ inline void note_extrema(const DeviceSums& sums, std::size_t index, std::uint32_t least,
                                    std::uint32_t most) {
  sums.has_rare[index] = 1;
  atomicMax(&sums.rare[index].inverted_minimum, ~least);
  atomicMax(&sums.rare[index].maximum_plus_one, most + 1);
}

/// For one frame. `singled_out` has a bit for each pixel that was dealt with on its own.
template <std::uint32_t Bits, bool Signed>
__device__ void find_extrema(StepReader steps, const std::uint8_t* tile, const std::uint32_t* singled_out,
                             const DeviceSums& sums, std::size_t first_sum) {
  std::uint32_t least = ~0U;
  std::uint32_t most = 0;
  const auto add = [&](std::uint32_t weight, std::uint32_t address) {
    const std::uint32_t pixel = TileLayout{Bits}.pixel_at(address);
    if (weight == 0 || (singled_out[pixel / 32] >> (pixel % 32) & 1U) != 0) return;
    const std::uint32_t count = above_lowest<Bits, Signed>(short_count_at<Bits, Signed>(tile, address));
    least = min(least, count);
    most = max(most, count);
  };
  steps.for_each([](std::uint32_t address) { return address; },
                 [&](const Step& step, const std::uint32_t* addresses) {
                   add(step.first_weight, addresses[0]);
                   add(step.second_weight, addresses[1]);
                   if ((step.accumulator & Step::ends_run) == 0 || least > most) return;
                   note_extrema(sums, first_sum + step.accumulator * quad_frames, least, most);
                   least = ~0U;
                   most = 0;
                 });
}

}  // namespace ringstream::gpu
