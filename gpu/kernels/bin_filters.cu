// Sigma clipping and azimuthal errors.
//
// The rounds of clipping only decide which pixels stay. They run in float32 with a bound on their error, and are
// repeated in pairs of floats for the few bins that have a pixel too near the cut to tell. What stays is then summed
// once, in pairs. Only a bin whose numbers are beyond float32's range takes float64.

#include "gpu/kernels/float_pair.cuh"
#include "gpu/kernels/samples.cuh"

namespace ringstream::gpu {
namespace {

/// The values that survive all rounds so far. Keeping the bounds saves keeping a flag for each sample.
struct Cut {
  FloatPair low{-INFINITY};
  FloatPair high{INFINITY};

  /// False for a flagged pixel. It multiplies the bounds, which is exact where dividing the signal is not.
  template <typename Number>
  __device__ bool admits(const Sample& sample) const {
    constexpr bool quickly = std::is_same_v<Number, float>;
    const float signal = quickly || sample.normalization > 0 ? sample.signal : -sample.signal;
    const auto above = [&, factor = fabsf(sample.normalization)](FloatPair bound) {
      const float rest = fmaf(-bound.high, factor, signal);
      return quickly ? rest : fmaf(-bound.low, factor, rest);
    };
    const bool is_above_low = above(low) >= 0;
    const bool is_below_high = above(high) <= 0;
    return is_above_low & is_below_high;
  }

  /// Returns whether a bound moved. NaN moves none.
  __device__ bool narrow(FloatPair new_low, FloatPair new_high) {
    const auto less = [](FloatPair left, FloatPair right) {
      return left.high < right.high || (left.high == right.high && left.low < right.low);
    };
    const bool raised = less(low, new_low);
    const bool lowered = less(new_high, high);
    if (raised) low = new_low;
    if (lowered) high = new_high;
    return raised || lowered;
  }
};

/// `BinMoments` of the samples that a cut admits.
template <typename Number>
struct Survey {
  Number signal{};
  Number normalization{};
  Number variance{};
  /// These two only for a round of clipping.
  Number squared_normalization{};
  Number count{};
  /// Only in float: the extremes of the values, to a few units in the last place.
  float least = INFINITY;
  float greatest = -INFINITY;
  /// Only in pairs: the sums of the terms without their signs.
  float signal_size = 0;
  float share_size = 0;

  __device__ bool is_in_range() const { return suits_floats(signal_size) && suits_floats(share_size); }

  __device__ BinMoments moments() const {
    return {static_cast<double>(signal), static_cast<double>(normalization), static_cast<double>(variance),
            static_cast<double>(squared_normalization), static_cast<double>(count)};
  }
};

/// What a group's samples add to the signal and the normalization.
template <typename Number>
struct GroupTerms {
  Number signals[group_entries];
  Number shares[group_entries];

  __device__ static Number sum(const Number (&terms)[group_entries]) {
    Number total = terms[0];
#pragma unroll
    for (std::uint32_t index = 1; index < group_entries; ++index) total += terms[index];
    return total;
  }

  /// As `BinMoments::add_scatter`. The scatter is measured from the running mean, so a lane first learns the sums of
  /// all samples before its own. The signal and the normalization in `survey` are then the whole warp's.
  __device__ void add_scatter(Survey<Number>& survey) const {
    Number signal = advance_total(survey.signal, sum(signals));
    Number normalization = advance_total(survey.normalization, sum(shares));
#pragma unroll
    for (std::uint32_t index = 0; index < group_entries; ++index) {
      // Over the normalization before or after the sample, this is its share times its distance from the mean there.
      const Number excess = tidied(multiply_add(signals[index], normalization, -(shares[index] * signal)));
      const Number from_mean_before = ratio(excess, normalization);
      signal += signals[index];
      normalization += shares[index];
      survey.variance = multiply_add(from_mean_before, ratio(excess, normalization), survey.variance);
    }
  }

  /// As `BinMoments::add`.
  __device__ void add(Survey<Number>& survey, const SampleGroup& samples) const {
    survey.signal = tidied(survey.signal + sum(signals));
    survey.normalization = tidied(survey.normalization + sum(shares));
#pragma unroll
    for (const Sample& sample : samples) {
      survey.variance += product<Number>(sample.weight, sample.weight != 0 ? sample.variance : 0) * sample.weight;
    }
  }
};

enum class Purpose : std::uint8_t { round, result };

template <typename Number, Purpose For, typename Count>
__device__ Survey<Number> survey_bin(const BinSamples<Count>& bin, const Cut& cut, bool from_scatter) {
  constexpr bool in_floats = std::is_same_v<Number, float>;
  constexpr bool in_pairs = std::is_same_v<Number, FloatPair>;
  Survey<Number> own;
  bin.for_each_group([&](SampleGroup& samples, std::uint32_t /*entry*/) {
    GroupTerms<Number> terms;
#pragma unroll
    for (std::uint32_t index = 0; index < group_entries; ++index) {
      Sample& sample = samples[index];
      const bool stays = cut.admits<Number>(sample);
      if constexpr (in_floats) {
        const float value = sample.signal * reciprocal(sample.normalization);
        if (stays) own.least = fminf(own.least, value);
        if (stays) own.greatest = fmaxf(own.greatest, value);
      }
      if (!stays) sample.weight = sample.signal = 0;
      terms.signals[index] = product<Number>(sample.weight, sample.signal);
      terms.shares[index] = product<Number>(sample.weight, sample.normalization);
      if constexpr (For == Purpose::round) {
        own.squared_normalization = multiply_add(terms.shares[index], terms.shares[index], own.squared_normalization);
        own.count += sample.weight;
      }
      if constexpr (in_pairs) {
        own.signal_size += fabsf(terms.signals[index].high);
        own.share_size += fabsf(terms.shares[index].high);
      }
    }
    from_scatter ? terms.add_scatter(own) : terms.add(own, samples);
    own.variance = tidied(own.variance);
    own.squared_normalization = tidied(own.squared_normalization);
    own.count = tidied(own.count);
  });

  Survey<Number> all{.signal = from_scatter ? own.signal : sum_of_lanes(own.signal),
                     .normalization = from_scatter ? own.normalization : sum_of_lanes(own.normalization),
                     .variance = sum_of_lanes(own.variance)};
  if constexpr (For == Purpose::round) {
    all.squared_normalization = sum_of_lanes(own.squared_normalization);
    all.count = sum_of_lanes(own.count);
  }
  if constexpr (in_floats) {
    all.least = -warp_max(-own.least);
    all.greatest = warp_max(own.greatest);
  }
  if constexpr (in_pairs) {
    all.signal_size = warp_sum(own.signal_size);
    all.share_size = warp_sum(own.share_size);
  }
  return all;
}

/// The rounds in float32, for a bin whose weights, normalizations and variances are positive. Each cut is made as wide
/// as its error allows. If what it admits also lies within its narrowest form, it is what the exact cut admits.
/// Returns false where that fails.
template <typename Count>
__device__ bool find_cut_quickly(const BinSamples<Count>& bin, const SigmaClip& clip, bool from_scatter, Cut& cut) {
  // Twice the roundings that a term meets on its way into a sum.
  const float rounding = 0x1p-23F * static_cast<float>(bin.size() / turn_entries + 32);
  const auto least_threshold = static_cast<float>(clip.threshold);
  float surely_from = -INFINITY;
  float surely_to = INFINITY;
  for (int round = 0;; ++round) {
    const Survey<float> survey = survey_bin<float, Purpose::round>(bin, cut, from_scatter);
    const auto all_stay = [&] { return survey.least >= surely_from && survey.greatest <= surely_to; };
    if (!all_stay()) return false;
    if (round == clip.iterations || survey.count == 0) return true;
    const float largest = fmaxf(-survey.least, survey.greatest);
    if (!suits_floats(survey.normalization) || !suits_floats(largest * survey.normalization)) return false;

    // As in `BinMoments::clip_distance`.
    const float threshold = fmaxf(least_threshold, sqrtf(2 * logf(fmaxf(survey.count, 3) / 2.50662827F)));
    const float distance = threshold * sqrtf(survey.variance / survey.squared_normalization);
    const float mean = survey.signal / survey.normalization;
    // The mean, and each distance from a running mean, is wrong by at most `rounding` times the largest value.
    const float error = rounding * ((1 + threshold) * largest + 2 * distance);
    surely_from = mean - distance + error;
    surely_to = mean + distance - error;
    if (all_stay()) return true;
    if (!cut.narrow({mean - distance - error}, {mean + distance + error})) return false;
  }
}

/// Returns false if the bin's numbers are beyond the range of the `Number`.
template <typename Number, typename Count>
__device__ bool find_cut(const BinSamples<Count>& bin, const SigmaClip& clip, bool from_scatter, Cut& cut) {
  cut = {};
  for (int round = 0; round < clip.iterations; ++round) {
    const Survey<Number> survey = survey_bin<Number, Purpose::round>(bin, cut, from_scatter);
    if (!survey.is_in_range()) return false;
    const BinMoments moments = survey.moments();
    if (moments.normalization == 0 || moments.count == 0) break;
    // A pixel on the cut stays, such as a bin's only one, so rounding must not push it out.
    const double distance = moments.clip_distance(clip.threshold) * (1 + 0x1p-40) + fabs(moments.mean()) * 0x1p-40;
    if (!cut.narrow(pair_of(moments.mean() - distance), pair_of(moments.mean() + distance))) break;
  }
  return true;
}

template <typename Count>
__global__ __launch_bounds__(bin_threads, 5) void clip_bins(const __grid_constant__ BinnedFrames frames,
                                                            const __grid_constant__ DenseMatrix matrix,
                                                            const SigmaClip clip, const BinOutputs outputs) {
  const BinTask task(frames.count);
  if (task.bin >= matrix.bins || frames.declined[frames.first + task.frame] != 0) return;
  const BinSamples<Count> bin(frames, matrix, task);

  Cut cut;
  if (clip.iterations > 0) {
    const bool from_scatter = matrix.errors != ErrorModel::poisson && matrix.errors != ErrorModel::counting;
    const bool positive =
        matrix.negative_shares[task.bin] == 0 &&
        (matrix.errors != ErrorModel::counting || frames.are_short() || frames.type == DataType::uint32);
    const bool found = (positive && find_cut_quickly(bin, clip, from_scatter, cut)) ||
                       find_cut<FloatPair>(bin, clip, from_scatter, cut);
    if (!found) find_cut<double>(bin, clip, from_scatter, cut);
  }

  const bool azimuthal = matrix.errors == ErrorModel::azimuthal;
  const Survey<FloatPair> survey = survey_bin<FloatPair, Purpose::result>(bin, cut, azimuthal);
  const BinMoments moments =
      survey.is_in_range() ? survey.moments() : survey_bin<double, Purpose::result>(bin, cut, azimuthal).moments();
  if (lane_index() == 0) outputs.store(std::size_t{frames.first + task.frame} * matrix.bins + task.bin, moments.sums());
}

}  // namespace

void clip_frames(const BinnedFrames& binned, const DenseMatrix& matrix, SigmaClip clip, const BinOutputs& outputs,
                 cudaStream_t stream) {
  const auto kernel = binned.are_short() ? clip_bins<std::uint16_t> : clip_bins<float>;
  kernel<<<blocks_for_bins(binned.count, matrix), bin_threads, 0, stream>>>(binned, matrix, clip, outputs);
}

}  // namespace ringstream::gpu
