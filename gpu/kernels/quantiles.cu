// A frame at a time: key every entry, sort within bins, then pick what lies at the quantiles.

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "gpu/kernels/samples.cuh"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t quantile_threads = 256;

std::size_t padded_bytes(std::uint32_t entries) { return (std::size_t{entries} * 4 + 255) / 256 * 256; }

/// The sort is stable, so equal keys keep their order of visiting.
cudaError_t sort_bins(const DenseMatrix& matrix, void* scratch, std::size_t& scratch_bytes,
                      cub::DoubleBuffer<float>& keys, cub::DoubleBuffer<std::uint32_t>& order, cudaStream_t stream) {
  return cub::DeviceSegmentedRadixSort::SortPairs(scratch, scratch_bytes, keys, order, static_cast<int>(matrix.entries),
                                                  static_cast<int>(matrix.bins), matrix.first, matrix.first + 1, 0, 32,
                                                  stream);
}

/// A flagged pixel spans nothing, so it may sort anywhere.
__global__ void make_keys(const __grid_constant__ PlainFrames plain, const __grid_constant__ DenseMatrix matrix,
                          std::uint32_t frame, float* keys, std::uint32_t* order, float* spans) {
  const std::uint32_t entry = blockIdx.x * quantile_threads + threadIdx.x;
  if (entry >= matrix.entries) return;
  const Sample sample =
      plain.frames.declined[frame] == 0 ? sample_of(PlainFrame(plain, frame), matrix, entry) : Sample{.signal = NAN};
  const bool valid = !isnan(sample.signal);
  keys[entry] = valid ? quantile_key(sample) : 0;
  spans[entry] = valid ? quantile_span(sample) : 0;
  order[entry] = entry;
}

/// One thread block a bin, each thread with a stretch of the sorted entries.
__global__ void pick_quantiles(const __grid_constant__ PlainFrames plain, const __grid_constant__ DenseMatrix matrix,
                               std::uint32_t frame, const std::uint32_t* order, const float* spans,
                               const Quantiles quantiles, const BinOutputs outputs) {
  using Scan = cub::BlockScan<double, quantile_threads>;
  using Reduce = cub::BlockReduce<BinSums, quantile_threads>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ Reduce::TempStorage reduce_storage;

  const std::uint32_t bin_end = matrix.first[blockIdx.x + 1];
  const std::uint32_t stretch = (bin_end - matrix.first[blockIdx.x] + quantile_threads - 1) / quantile_threads;
  const std::uint32_t first = matrix.first[blockIdx.x] + threadIdx.x * stretch;
  const std::uint32_t end = min(bin_end, first + stretch);
  double passed = 0;
  double least_passed = 0;
  double most_passed = 0;
#pragma unroll 4
  for (std::uint32_t place = first; place < end; ++place) {
    passed += spans[order[place]];
    least_passed = fmin(least_passed, passed);
    most_passed = fmax(most_passed, passed);
  }
  double total = 0;
  Scan(scan_storage).ExclusiveSum(passed, passed, total);
  const auto low = static_cast<float>(quantiles.low * total);
  const auto high = static_cast<float>(quantiles.high * total);

  // Most stretches lie far from the quantiles. The margin is well above float32's rounding.
  const double margin = 1e-6 * fabs(total);
  const bool reaches =
      passed + most_passed + margin >= fminf(low, high) && passed + least_passed - margin <= fmaxf(low, high);
  BinSums sums;
  for (std::uint32_t place = first; reaches && place < end; ++place) {
    const float span = spans[order[place]];
    if (span == 0) continue;
    const auto before = static_cast<float>(passed);
    passed += span;
    add_if_within(sums, sample_of(PlainFrame(plain, frame), matrix, order[place]), before, static_cast<float>(passed),
                  low, high);
  }
  sums = Reduce(reduce_storage).Reduce(sums, [](const BinSums& left, const BinSums& right) {
    return BinSums{left.signal + right.signal, left.normalization + right.normalization,
                   left.variance + right.variance};
  });
  if (threadIdx.x == 0) outputs.store(std::size_t{frame} * matrix.bins + blockIdx.x, sums);
}

constexpr std::size_t scratch_arrays = 5;

}  // namespace

std::size_t quantile_scratch_bytes(const DenseMatrix& matrix) {
  cub::DoubleBuffer<float> keys;
  cub::DoubleBuffer<std::uint32_t> order;
  std::size_t for_sorting = 0;
  sort_bins(matrix, nullptr, for_sorting, keys, order, nullptr);
  return scratch_arrays * padded_bytes(matrix.entries) + for_sorting + 1;
}

void quantiles_of_frames(const PlainFrames& plain, const DenseMatrix& matrix, Quantiles quantiles,
                         const BinOutputs& outputs, std::span<std::byte> scratch, cudaStream_t stream) {
  const auto array = [&]<typename T>(T /*zero*/, std::size_t number) {
    return reinterpret_cast<T*>(scratch.data() + number * padded_bytes(matrix.entries));
  };
  float* const spans = array(float{}, 4);
  const std::span for_sorting = scratch.subspan(scratch_arrays * padded_bytes(matrix.entries));
  for (std::uint32_t frame = 0; frame < plain.frames.count && matrix.bins > 0; ++frame) {
    cub::DoubleBuffer<float> keys(array(float{}, 0), array(float{}, 1));
    cub::DoubleBuffer<std::uint32_t> order(array(std::uint32_t{}, 2), array(std::uint32_t{}, 3));
    if (matrix.entries > 0) {
      make_keys<<<(matrix.entries + quantile_threads - 1) / quantile_threads, quantile_threads, 0, stream>>>(
          plain, matrix, frame, keys.Current(), order.Current(), spans);
      std::size_t size = for_sorting.size();
      check(sort_bins(matrix, for_sorting.data(), size, keys, order, stream), "sorting the bins of a median");
    }
    pick_quantiles<<<matrix.bins, quantile_threads, 0, stream>>>(plain, matrix, frame, order.Current(), spans,
                                                                 quantiles, outputs);
  }
}

}  // namespace ringstream::gpu
