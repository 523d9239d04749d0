#include "gpu/kernels/fused.hpp"
#include "gpu/kernels/launch.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t finish_threads = 128;
constexpr std::uint32_t bins_per_block = finish_threads / quad_frames;

/// Reads an accumulator and leaves it zero for the next batch. The loads come first, so that they are in flight
/// together.
__device__ FrameSums take_sums(const DeviceSums& sums, std::size_t index, bool has_variance, RareSums& rare) {
  const std::int64_t signal = sums.signal[index];
  const std::int64_t variance = has_variance ? sums.variance[index] : 0;
  if (sums.has_rare[index] != 0) {
    rare = sums.rare[index];
    sums.rare[index] = {};
    sums.has_rare[index] = 0;
  }
  if (signal != 0) sums.signal[index] = 0;
  if (variance != 0) sums.variance[index] = 0;
  return {.signal_low = signal,
          .signal_high = rare.signal_high,
          .variance_low = variance,
          .variance_high = rare.variance_high,
          .lost_normalization = rare.lost_normalization,
          .lost_dark = rare.lost_dark,
          .lost_floor = rare.lost_floor};
}

/// One bin of one frame. The extrema are as in `RareSums`.
struct FinishedBin {
  double signal;
  double normalization;
  double variance;
  std::uint32_t inverted_minimum;
  std::uint32_t maximum_plus_one;
};

__device__ FinishedBin take_bin(const DeviceMatrix& matrix, const DeviceSums& sums, std::uint32_t frame,
                                std::uint32_t bin) {
  BinSums total;
  std::uint32_t inverted_minimum = 0;
  std::uint32_t maximum_plus_one = 0;
  const std::uint32_t end = __ldg(matrix.first_accumulator + bin + 1);
  for (std::uint32_t number = __ldg(matrix.first_accumulator + bin); number < end; ++number) {
    const Accumulator fixed = matrix.accumulators[number];
    const std::size_t index = sums.index(frame, matrix.accumulator_base + number);
    RareSums rare{};
    total.add(fixed, take_sums(sums, index, matrix.variance != Variance::none, rare),
              matrix.variance == Variance::poisson);
    inverted_minimum = max(inverted_minimum, rare.inverted_minimum);
    maximum_plus_one = max(maximum_plus_one, rare.maximum_plus_one);
  }
  return {total.signal, total.normalization, total.variance, inverted_minimum, maximum_plus_one};
}

/// One thread for each bin and frame. They read with a quad's frames side by side, as their sums are. They write with
/// a frame's bins side by side, since the results may go straight over the bus, where short writes are slow.
__global__ void finish(const DeviceMatrix matrix, const DeviceSums sums, std::uint32_t frames, double lowest,
                       const BinOutputs outputs) {
  __shared__ FinishedBin finished[finish_threads];
  const std::uint32_t first_bin = (blockIdx.y + blockIdx.z * gridDim.y) * bins_per_block;
  const std::uint32_t first_frame = blockIdx.x * quad_frames;
  std::uint32_t bin = first_bin + threadIdx.x / quad_frames;
  std::uint32_t frame = first_frame + threadIdx.x % quad_frames;
  if (bin < matrix.bins && frame < frames) {
    finished[(frame - first_frame) * bins_per_block + bin - first_bin] = take_bin(matrix, sums, frame, bin);
  }
  __syncthreads();

  bin = first_bin + threadIdx.x % bins_per_block;
  frame = first_frame + threadIdx.x / bins_per_block;
  if (bin >= matrix.bins || frame >= frames) return;
  const auto [signal, normalization, variance, inverted_minimum, maximum_plus_one] = finished[threadIdx.x];
  const std::size_t index = std::size_t{frame} * matrix.bins + bin;
  outputs.store(index, {signal, normalization, variance});
  if (!matrix.extrema) return;
  outputs.minimum[index] = maximum_plus_one == 0 ? NAN : lowest + static_cast<double>(~inverted_minimum);
  outputs.maximum[index] = maximum_plus_one == 0 ? NAN : lowest + static_cast<double>(maximum_plus_one - 1);
}

}  // namespace

void finish_bins(const DeviceMatrix& matrix, const DeviceSums& sums, std::uint32_t frames, double lowest,
                 const BinOutputs& outputs, cudaStream_t stream) {
  if (matrix.bins == 0) return;
  // The quads are innermost, so that thread blocks which run together share the static sums in the cache.
  constexpr std::uint32_t tallest_grid = 65535;
  const std::uint32_t rows = (matrix.bins + bins_per_block - 1) / bins_per_block;
  const std::uint32_t layers = (rows + tallest_grid - 1) / tallest_grid;
  const dim3 grid((frames + quad_frames - 1) / quad_frames, (rows + layers - 1) / layers, layers);
  launch_ahead(finish, grid, finish_threads, stream, matrix, sums, frames, lowest, outputs);
}

}  // namespace ringstream::gpu
