// Linear integrations of the pixels that the fused kernel does not take. Each is read once, so it is gathered.

#include "gpu/kernels/float_pair.cuh"
#include "gpu/kernels/plain_frame.cuh"
#include "gpu/kernels/samples.cuh"

namespace ringstream::gpu {
namespace {

struct PlainBin {
  BinSums sums;
  /// The least is the greater if no pixel is valid.
  std::uint32_t least_rank = UINT32_MAX;
  std::uint32_t greatest_rank = 0;
  bool suits_floats = true;
};

/// Exact for integers of 32 bits too.
template <typename Number>
__device__ Number count_less_dark(const PlainFrame& frame, DataType type, std::uint32_t bits, float dark) {
  if (type == DataType::float32) return Number{__uint_as_float(bits)} + -dark;
  return tidied(Number{frame.float_of(bits & ~0xffU)} + static_cast<float>(bits & 0xffU) + -dark);
}

template <typename Number>
__device__ PlainBin sum_plain_bin(const PlainFrame& frame, DataType type, const DenseMatrix& matrix, std::size_t bin) {
  constexpr std::uint32_t at_once = 4;
  PlainBin own;
  Number signal{};
  Number normalization{};
  Number variance{};
  float signal_size = 0;
  float share_size = 0;
  const std::uint32_t end = matrix.first[bin + 1];
#pragma unroll 1
  for (std::uint32_t first = matrix.first[bin] + lane_index(); first < end; first += at_once * warp_lanes) {
    // All loads come first, so that they are in flight together.
    struct {
      std::uint32_t pixel, bits;
      float weight, normalization, dark;
    } loaded[at_once];
#pragma unroll
    for (std::uint32_t turn = 0; turn < at_once; ++turn) {
      const std::uint32_t entry = first + turn * warp_lanes;
      const std::uint32_t place = matrix.place_of(min(entry, end - 1));
      loaded[turn] = {.pixel = entry < end ? __ldg(matrix.pixel + entry) : DenseMatrix::no_pixel,
                      .weight = __ldg(matrix.weight.at(place)),
                      .normalization = __ldg(matrix.normalization.at(place)),
                      .dark = __ldg(matrix.dark.at(place))};
    }
#pragma unroll
    for (auto& one : loaded) one.bits = frame.bits_at(one.pixel == DenseMatrix::no_pixel ? 0 : one.pixel);
#pragma unroll
    for (const auto& one : loaded) {
      if (one.pixel == DenseMatrix::no_pixel || !frame.is_valid(one.bits)) continue;
      const Number term = count_less_dark<Number>(frame, type, one.bits, one.dark) * one.weight;
      signal += term;
      normalization += product<Number>(one.weight, one.normalization);
      if (matrix.errors != ErrorModel::none) {
        variance +=
            product<Number>(one.weight, variance_of_count(frame.float_of(one.bits), matrix.errors)) * one.weight;
      }
      signal_size += fabsf(static_cast<float>(term));
      share_size += fabsf(one.weight * one.normalization);
      own.least_rank = min(own.least_rank, frame.rank_of(one.bits));
      own.greatest_rank = max(own.greatest_rank, frame.rank_of(one.bits));
    }
    signal = tidied(signal);
    normalization = tidied(normalization);
    variance = tidied(variance);
  }
  const auto total = [](Number part) { return static_cast<double>(sum_of_lanes(part)); };
  return {{total(signal), total(normalization), total(variance)},
          ~warp_max(~own.least_rank),
          warp_max(own.greatest_rank),
          suits_floats(warp_sum(signal_size)) && suits_floats(warp_sum(share_size))};
}

template <bool Floats>
__global__ __launch_bounds__(bin_threads, 8) void sum_floats(const __grid_constant__ PlainFrames plain,
                                                             const __grid_constant__ DenseMatrix matrix,
                                                             const BinOutputs outputs) {
  const BinTask task(plain.frames.count);
  if (task.bin >= matrix.bins || plain.frames.declined[task.frame] != 0) return;
  const DataType type = Floats ? DataType::float32 : plain.valid.type;
  const PlainFrame frame(plain, task.frame, type);
  PlainBin bin = sum_plain_bin<FloatPair>(frame, type, matrix, task.bin);
  if (!bin.suits_floats) bin = sum_plain_bin<double>(frame, type, matrix, task.bin);
  if (lane_index() != 0) return;
  const std::size_t index = std::size_t{task.frame} * matrix.bins + task.bin;
  outputs.store(index, bin.sums);
  if (outputs.minimum == nullptr) return;
  const bool empty = bin.least_rank > bin.greatest_rank;
  outputs.minimum[index] = empty ? NAN : value_of_rank(bin.least_rank, type);
  outputs.maximum[index] = empty ? NAN : value_of_rank(bin.greatest_rank, type);
}

}  // namespace

void sum_float_frames(const PlainFrames& plain, const DenseMatrix& matrix, const BinOutputs& outputs,
                      cudaStream_t stream) {
  const auto kernel = plain.valid.type == DataType::float32 ? sum_floats<true> : sum_floats<false>;
  kernel<<<blocks_for_bins(plain.frames.count, matrix), bin_threads, 0, stream>>>(plain, matrix, outputs);
}

}  // namespace ringstream::gpu
