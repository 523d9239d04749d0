// One warp for each bin of each frame. Frames are innermost in the grid, so that they share the matrix in the cache.

#include "gpu/kernels/samples.cuh"
#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t warps_per_block = 4;

struct BinTask {
  std::uint32_t frame;
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::size_t output;
  bool exists;

  __device__ BinTask(const PlainFrames& plain, const DenseMatrix& matrix) {
    const std::size_t task = std::size_t{blockIdx.x} * warps_per_block + warp_index();
    const std::size_t bin = task / plain.frames.count;
    frame = task % plain.frames.count;
    output = std::size_t{frame} * matrix.bins + bin;
    exists = bin < matrix.bins && plain.frames.declined[frame] == 0;
    if (!exists) return;
    first = matrix.first[bin];
    end = matrix.first[bin + 1];
  }
};

std::uint32_t blocks_for(const PlainFrames& plain, const DenseMatrix& matrix) {
  return (std::size_t{plain.frames.count} * matrix.bins + warps_per_block - 1) / warps_per_block;
}

__global__ void sum_floats(const __grid_constant__ PlainFrames plain, const __grid_constant__ DenseMatrix matrix,
                           const BinOutputs outputs) {
  const BinTask task(plain, matrix);
  if (!task.exists) return;
  const PlainFrame frame(plain, task.frame);
  BinSums sums;
  double negated_minimum = -INFINITY;
  double maximum = -INFINITY;
#pragma unroll 4
  for (std::uint32_t entry = task.first + lane_index(); entry < task.end; entry += warp_lanes) {
    const std::uint32_t pixel = __ldg(matrix.pixel + entry);
    const double count = frame.count_at(pixel);
    if (isnan(count)) continue;
    const double weight = __ldg(matrix.weight + entry);
    sums.signal += weight * (count - (matrix.dark != nullptr ? __ldg(matrix.dark + pixel) : 0.0F));
    sums.normalization += weight * (matrix.normalization != nullptr ? __ldg(matrix.normalization + pixel) : 1.0F);
    sums.variance += weight * weight * variance_of_count(static_cast<float>(count), matrix.errors);
    negated_minimum = fmax(negated_minimum, -count);
    maximum = fmax(maximum, count);
  }
  sums = {warp_sum(sums.signal), warp_sum(sums.normalization), warp_sum(sums.variance)};
  negated_minimum = warp_max(negated_minimum);
  maximum = warp_max(maximum);
  if (lane_index() != 0) return;
  outputs.store(task.output, sums);
  if (outputs.minimum == nullptr) return;
  outputs.minimum[task.output] = isinf(maximum) ? NAN : -negated_minimum;
  outputs.maximum[task.output] = isinf(maximum) ? NAN : maximum;
}

/// What survives all rounds of clipping so far. Keeping the bounds saves keeping a flag for each sample.
struct Survivors {
  double low = -INFINITY;
  double high = INFINITY;

  __device__ bool include(const Sample& sample) const {
    if (isnan(sample.signal)) return false;
    if (isinf(low) && isinf(high)) return true;
    const double value = BinMoments::value_of(sample);
    return !(value < low || value > high);
  }
};

struct Survey {
  BinMoments moments;
  std::uint32_t samples = 0;
};

/// Each lane takes this many neighbouring samples, so that one scan serves them all.
constexpr std::uint32_t lane_samples = 4;

/// The scatter is measured from the running mean, so a lane first learns the sums of all samples before its own.
class RunningScatter {
 public:
  __device__ void add(const Sample (&samples)[lane_samples], const bool (&kept)[lane_samples]) {
    BinMoments own;
    for (std::uint32_t index = 0; index < lane_samples; ++index) {
      if (kept[index]) own.add(samples[index]);
    }
    const std::uint32_t filled = __ballot_sync(all_lanes, own.squared_normalization != 0);
    const bool follows_others = started_ || (filled & ((1U << lane_index()) - 1)) != 0;
    BinMoments running{.signal = advance(signal_, own.signal),
                       .normalization = advance(normalization_, own.normalization),
                       .squared_normalization = follows_others ? 1.0 : 0.0};
    started_ = started_ || filled != 0;
    for (std::uint32_t index = 0; index < lane_samples; ++index) {
      if (kept[index]) running.add_scatter(samples[index]);
    }
    variance_ += running.variance;
  }

  __device__ double lane_variance() const { return variance_; }

 private:
  /// Returns the sum before this lane's, and adds all lanes' to `total`.
  __device__ static double advance(double& total, double own) {
    const double inclusive = warp_inclusive_sum(own);
    const double below = __shfl_up_sync(all_lanes, inclusive, 1);
    const double before = lane_index() == 0 ? total : total + below;
    total += __shfl_sync(all_lanes, inclusive, warp_lanes - 1);
    return before;
  }

  double signal_ = 0;
  double normalization_ = 0;
  double variance_ = 0;
  bool started_ = false;
};

__device__ __noinline__ Survey survey_bin(const PlainFrame& frame, const DenseMatrix& matrix, const BinTask& task,
                                          Survivors survivors, bool from_scatter) {
  Survey own;
  RunningScatter scatter;
  for (std::uint32_t first = task.first; first < task.end; first += warp_lanes * lane_samples) {
    Sample samples[lane_samples];
    bool kept[lane_samples];
    for (std::uint32_t index = 0; index < lane_samples; ++index) {
      samples[index] = sample_of(frame, matrix, min(first + lane_index() * lane_samples + index, task.end - 1));
    }
    for (std::uint32_t index = 0; index < lane_samples; ++index) {
      kept[index] = first + lane_index() * lane_samples + index < task.end && survivors.include(samples[index]);
      if (!kept[index]) continue;
      own.moments.add(samples[index]);
      ++own.samples;
    }
    if (from_scatter) scatter.add(samples, kept);
  }
  return {{.signal = warp_sum(own.moments.signal),
           .normalization = warp_sum(own.moments.normalization),
           .variance = warp_sum(from_scatter ? scatter.lane_variance() : own.moments.variance),
           .squared_normalization = warp_sum(own.moments.squared_normalization),
           .count = warp_sum(own.moments.count)},
          warp_sum(own.samples)};
}

__global__ void clip_bins(const __grid_constant__ PlainFrames plain, const __grid_constant__ DenseMatrix matrix,
                          const SigmaClip clip, const BinOutputs outputs) {
  const BinTask task(plain, matrix);
  if (!task.exists) return;
  const PlainFrame frame(plain, task.frame);
  const bool from_scatter = matrix.errors != ErrorModel::poisson && matrix.errors != ErrorModel::counting;
  Survivors survivors;
  Survey survey = survey_bin(frame, matrix, task, survivors, from_scatter);
  for (int round = 0; round < clip.iterations && survey.moments.normalization != 0 && survey.moments.count != 0;
       ++round) {
    const double distance = survey.moments.clip_distance(clip.threshold);
    survivors = {fmax(survivors.low, survey.moments.mean() - distance),
                 fmin(survivors.high, survey.moments.mean() + distance)};
    const std::uint32_t before = survey.samples;
    survey = survey_bin(frame, matrix, task, survivors, from_scatter);
    if (survey.samples == before) break;
  }
  if (matrix.errors == ErrorModel::hybrid) survey = survey_bin(frame, matrix, task, survivors, false);
  if (lane_index() == 0) outputs.store(task.output, survey.moments.sums());
}

}  // namespace

void sum_float_frames(const PlainFrames& plain, const DenseMatrix& matrix, const BinOutputs& outputs,
                      cudaStream_t stream) {
  if (matrix.bins == 0) return;
  sum_floats<<<blocks_for(plain, matrix), warps_per_block * warp_lanes, 0, stream>>>(plain, matrix, outputs);
}

void clip_frames(const PlainFrames& plain, const DenseMatrix& matrix, SigmaClip clip, const BinOutputs& outputs,
                 cudaStream_t stream) {
  if (matrix.bins == 0) return;
  clip_bins<<<blocks_for(plain, matrix), warps_per_block * warp_lanes, 0, stream>>>(plain, matrix, clip, outputs);
}

}  // namespace ringstream::gpu
