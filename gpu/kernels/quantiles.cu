// The median and other quantiles, with the results of sorting each bin, but without sorting it.
//
// A warp sorts a few hundred of the bin's entries, and from them guesses a window of the sorted order that holds the
// quantile. One pass over the bin measures exactly how much lies below that window, and samples what lies in it for a
// narrower guess. Once a window is small enough, it is sorted whole and its entries are judged one by one. That mostly
// takes two passes. A bad guess costs further passes, and never changes which entries are taken.

#include <cub/warp/warp_merge_sort.cuh>

#include "gpu/kernels/float_pair.cuh"
#include "gpu/kernels/plain_frame.cuh"
#include "gpu/kernels/samples.cuh"

namespace ringstream::gpu {
namespace {

/// Where a sample sorts: by the rank of its key, and then by its entry.
using Place = std::uint64_t;
/// Its rank is just above infinity's, and below that of a flagged pixel's key, which is NaN.
constexpr Place last_place = Place{0xff800001U} << 32U;

/// Both ends lie between groups of entries, so that a group needs to compare only its ranks with them.
struct Window {
  Place from = 0;
  /// The first place beyond it.
  Place to = last_place;
};

/// The samples of the group at `entry` lie before `end` if their ranks are below this.
__device__ std::uint32_t rank_at(Place end, std::uint32_t entry) {
  return static_cast<std::uint32_t>(end >> 32U) + (entry < static_cast<std::uint32_t>(end) ? 1 : 0);
}

/// A bin whose samples can be sorted. `Moderate` says that no signal or normalization is near the ends of float32's
/// range.
template <typename Count, bool Moderate>
struct KeyedBin : BinSamples<Count> {
  using BinSamples<Count>::BinSamples;

  __device__ static std::uint32_t rank_of(const Sample& sample) {
    return rank_of_float(__float_as_uint(Moderate ? moderate_key(sample) : quantile_key(sample)));
  }

  /// `quantile_key` by the steps of a correctly rounded division, without its slow branch for extreme numbers and 0.
  __device__ static float moderate_key(const Sample& sample) {
    const float guess = reciprocal(sample.normalization);
    const float inverse = fmaf(guess, fmaf(-sample.normalization, guess, 1), guess);
    const float quotient = fmaf(sample.signal, inverse, 0);
    return fmaf(fmaf(-sample.normalization, quotient, sample.signal), inverse, quotient);
  }
};

/// One lane's part of a bin's result.
struct QuantileSums {
  FloatSum signal;
  FloatSum normalization;
  FloatSum variance;

  __device__ void operator+=(const QuantileSums& other) {
    signal += other.signal;
    normalization += other.normalization;
    variance += other.variance;
  }
};

/// Odd, so that the lanes meet in no bank of shared memory while sorting.
constexpr std::uint32_t lane_places = 17;
using PlaceSort = cub::WarpMergeSort<Place, lane_places>;

/// A warp's list of entries. When it is full, it keeps every second one, so it is an even sample of all that it was
/// given.
class EntryList {
 public:
  static constexpr std::uint32_t capacity = lane_places * warp_lanes;

  union Storage {
    std::uint32_t entries[capacity];
    PlaceSort::TempStorage for_sorting;
  };

  __device__ explicit EntryList(Storage& storage) : storage_(storage) {}

  __device__ std::uint32_t given() const { return given_; }
  __device__ bool is_complete() const { return given_ <= capacity; }

  __device__ void clear() {
    given_ = halvings_ = size_ = 0;
    __syncwarp();
  }

  __device__ void sample_whole(std::uint32_t first, std::uint32_t size) {
    for (std::uint32_t index = lane_index(); index < capacity; index += warp_lanes) {
      storage_.entries[index] = first + static_cast<std::uint32_t>(std::uint64_t{index} * size / capacity);
    }
    given_ = size;
    size_ = capacity;
  }

  /// Each lane gives the entries of a group whose bits are set in `chosen`.
  __device__ void add(std::uint32_t first_entry, std::uint32_t chosen) {
    if (!__any_sync(all_lanes, chosen != 0)) return;
    std::uint32_t number = given_ + warp_inclusive_sum(__popc(chosen));
    given_ = __shfl_sync(all_lanes, number, warp_lanes - 1);
    while ((given_ - 1) >> halvings_ >= capacity) halve();
    size_ = ((given_ - 1) >> halvings_) + 1;
    while (chosen != 0) {
      const std::uint32_t last = 31 - __clz(chosen);
      chosen ^= 1U << last;
      --number;
      if (number % (1U << halvings_) == 0) storage_.entries[number >> halvings_] = first_entry + last;
    }
  }

  /// Uses the list up. Each lane gets neighbouring places, and those that are left over are `last_place`.
  template <typename PlaceOf>
  __device__ void sort(Place (&places)[lane_places], PlaceOf place_at) {
    __syncwarp();
#pragma unroll
    for (std::uint32_t turn = 0; turn < lane_places; ++turn) {
      const std::uint32_t index = turn * warp_lanes + lane_index();
      const Place place = place_at(storage_.entries[min(index, size_ - 1)]);
      places[turn] = index < size_ ? place : last_place;
    }
    __syncwarp();
    PlaceSort(storage_.for_sorting).Sort(places, [](Place left, Place right) { return left < right; });
  }

 private:
  __device__ void halve() {
    __syncwarp();
    for (std::uint32_t first = 0; first < capacity / 2; first += warp_lanes) {
      const std::uint32_t index = first + lane_index();
      const std::uint32_t entry = storage_.entries[min(2 * index, capacity - 1)];
      __syncwarp();
      storage_.entries[index] = entry;
    }
    __syncwarp();
    ++halvings_;
  }

  Storage& storage_;
  std::uint32_t given_ = 0;
  std::uint32_t halvings_ = 0;
  std::uint32_t size_ = 0;
};

/// The list's entries in sorted order, with their spans.
struct SortedList {
  Place places[lane_places];
  float spans[lane_places];

  template <typename Bin>
  __device__ SortedList(EntryList& list, const Bin& bin) {
    list.sort(places, [&](std::uint32_t entry) {
      const Sample sample = bin.at(entry);
      return isnan(sample.signal) ? last_place : Place{Bin::rank_of(sample)} << 32U | entry;
    });
#pragma unroll
    for (std::uint32_t index = 0; index < lane_places; ++index) {
      const bool exists = places[index] != last_place;
      const float span = quantile_span(bin.at(exists ? static_cast<std::uint32_t>(places[index]) : bin.first()));
      spans[index] = exists ? span : 0;
    }
  }

  /// Indexing by a variable would move the places out of their registers.
  __device__ Place own_at(std::uint32_t wanted) const {
    Place own = 0;
#pragma unroll
    for (std::uint32_t index = 0; index < lane_places; ++index) own = index == wanted ? places[index] : own;
    return own;
  }

  __device__ Place at(std::uint32_t rank) const {
    return __shfl_sync(all_lanes, own_at(rank % lane_places), rank / lane_places);
  }
};

/// The part of `window` that most likely holds the point with `share` of the window's span below it. It keeps no more
/// than about half of the listed entries.
template <typename Bin>
__device__ Window narrowed(Window window, float share, EntryList& list, const Bin& bin) {
  const SortedList sorted(list, bin);
  float own = 0;
  std::uint32_t size = 0;
#pragma unroll
  for (std::uint32_t index = 0; index < lane_places; ++index) {
    own += fabsf(sorted.spans[index]);
    size += sorted.places[index] != last_place;
  }
  size = warp_sum(size);
  float total = 0;
  float passed = advance_total(total, own);
  std::uint32_t rank = 0;
#pragma unroll
  for (const float span : sorted.spans) rank += (passed += fabsf(span)) < share * total;
  rank = min(warp_sum(rank), size);

  // Three standard deviations of that rank; or more, while the window would still fit the list.
  const float likely = 3 * sqrtf(share * (1 - share) * static_cast<float>(size)) + 2;
  const std::uint32_t fitting = EntryList::capacity / 3 * size / list.given();
  const std::uint32_t reach = min(max(static_cast<std::uint32_t>(likely), fitting), size / 4);
  if (rank > reach) window.from = sorted.at(rank - reach - 1) / group_entries * group_entries;
  if (rank + reach + 1 < size) window.to = (sorted.at(rank + reach + 1) / group_entries + 1) * group_entries;
  return window;
}

/// What one pass over a bin finds. All but `skipped` is the same in every lane.
struct Sifting {
  FloatPair below;
  /// Only roughly.
  float inside = 0;
  /// If asked for.
  FloatPair total;
  QuantileSums skipped;
};

/// Lists the window's entries. `skipped` sums those from `sum_from` up to the window.
template <typename Bin>
__device__ Sifting sift(const Bin& bin, Window window, Place sum_from, bool with_total, EntryList& list) {
  Sifting own;
  list.clear();
  bin.for_each_group([&](const SampleGroup& samples, std::uint32_t entry) {
    const std::uint32_t from = rank_at(window.from, entry);
    const std::uint32_t to = rank_at(window.to, entry);
    std::uint32_t ranks[group_entries];
    std::uint32_t chosen = 0;
#pragma unroll
    for (std::uint32_t index = 0; index < group_entries; ++index) {
      const float span = quantile_span(samples[index]);
      ranks[index] = Bin::rank_of(samples[index]);
      own.below += ranks[index] < from ? span : 0;
      if (ranks[index] < from || ranks[index] >= to) continue;
      own.inside += span;
      chosen |= 1U << index;
    }
    own.below = tidied(own.below);
    if (with_total) {
#pragma unroll
      for (const Sample& sample : samples) own.total += isnan(sample.signal) ? 0 : quantile_span(sample);
      own.total = tidied(own.total);
    }
    if (sum_from < window.from) {
      QuantileSums group;
#pragma unroll
      for (std::uint32_t index = 0; index < group_entries; ++index) {
        if (ranks[index] >= rank_at(sum_from, entry) && ranks[index] < from) add_to_quantile(group, samples[index]);
      }
      own.skipped += group;
    }
    list.add(entry, chosen);
  });
  return {sum_of_lanes(own.below), warp_sum(own.inside), sum_of_lanes(own.total), own.skipped};
}

/// Adds the listed entries that are within the quantiles, and moves `passed` beyond the list.
template <typename Bin>
__device__ void judge(EntryList& list, const Bin& bin, float low, float high, FloatPair& passed, QuantileSums& sums) {
  const SortedList sorted(list, bin);
  FloatPair own;
#pragma unroll
  for (const float span : sorted.spans) own += span;
  FloatPair before = advance_total(passed, own);
  std::uint32_t taken = 0;
#pragma unroll
  for (std::uint32_t index = 0; index < lane_places; ++index) {
    const FloatPair after = before + sorted.spans[index];
    const bool within = is_within(static_cast<float>(before), static_cast<float>(after), low, high);
    taken |= (within && sorted.spans[index] != 0 ? 1U : 0U) << index;
    before = after;
  }
  for (; taken != 0; taken &= taken - 1) {
    add_to_quantile(sums, bin.at(static_cast<std::uint32_t>(sorted.own_at(__ffs(taken) - 1))));
  }
}

/// Walks up the sorted order. Far from both quantiles, entries are all left out or all taken, and need no order.
template <typename Bin>
__device__ QuantileSums sum_between(const Bin& bin, const Quantiles& quantiles, float negative_spans, EntryList& list) {
  QuantileSums sums;
  // All before `done` is settled, and spans `passed`. The next quantile is thought to lie before `limit`.
  Place done = 0;
  FloatPair passed;
  Place limit = last_place;
  // Known after the first pass. The span up to a place can be out of order by `slack`: by rounding, and by negative
  // spans.
  float low = 0;
  float high = 0;
  float slack = 0;

  Window window;
  auto share = static_cast<float>(quantiles.low);
  bool narrows = bin.size() > EntryList::capacity;
  if (narrows) list.sample_whole(bin.first(), bin.size());
  for (bool is_first = true;; is_first = false) {
    if (narrows) window = narrowed(window, share, list, bin);
    narrows = false;
    const bool taking = static_cast<float>(passed) - slack > low;
    const Sifting found = sift(bin, window, taking ? done : last_place, is_first, list);
    if (is_first) {
      low = static_cast<float>(quantiles.low * static_cast<double>(found.total));
      high = static_cast<float>(quantiles.high * static_cast<double>(found.total));
      slack = negative_spans + 0x1p-21F * (fabsf(found.total.high) + negative_spans);
    }

    const float goal = (taking ? high : fminf(low, high)) - slack;
    if (window.from != done && !(found.below.high < goal)) {
      limit = window.from;
      window = {done, limit};
      continue;
    }
    sums += found.skipped;
    done = window.from;
    passed = found.below;

    if (list.is_complete()) {
      if (list.given() > 0) judge(list, bin, low, high, passed, sums);
      done = window.to;
      if (done == last_place || passed.high - slack > fmaxf(low, high)) return sums;
      if (done == limit || passed.high >= goal) limit = last_place;
      window = {done, limit};
    } else if (passed.high + found.inside < goal && window.to < limit) {
      window = {window.to, limit};
    } else {
      share = __saturatef((goal - passed.high) / found.inside);
      narrows = true;
    }
  }
}

template <typename Bin>
__global__ __launch_bounds__(bin_threads, 4) void select_quantiles(const __grid_constant__ BinnedFrames frames,
                                                                   const __grid_constant__ DenseMatrix matrix,
                                                                   const Quantiles quantiles,
                                                                   const BinOutputs outputs) {
  __shared__ EntryList::Storage storage[bin_warps_per_block];
  const BinTask task(frames.count);
  if (task.bin >= matrix.bins || frames.declined[frames.first + task.frame] != 0) return;
  EntryList list(storage[warp_index()]);
  const QuantileSums own = sum_between(Bin(frames, matrix, task), quantiles, matrix.negative_shares[task.bin], list);
  const BinSums sums{own.signal.of_warp().value(), own.normalization.of_warp().value(), own.variance.of_warp().value()};
  if (lane_index() == 0) outputs.store(std::size_t{frames.first + task.frame} * matrix.bins + task.bin, sums);
}

}  // namespace

void quantiles_of_frames(const BinnedFrames& binned, const DenseMatrix& matrix, Quantiles quantiles,
                         const BinOutputs& outputs, cudaStream_t stream) {
  const bool moderate = matrix.moderate && binned.type != DataType::float32;
  auto kernel = moderate ? select_quantiles<KeyedBin<float, true>> : select_quantiles<KeyedBin<float, false>>;
  if (binned.are_short()) {
    kernel =
        moderate ? select_quantiles<KeyedBin<std::uint16_t, true>> : select_quantiles<KeyedBin<std::uint16_t, false>>;
  }
  kernel<<<blocks_for_bins(binned.count, matrix), bin_threads, 0, stream>>>(binned, matrix, quantiles, outputs);
}

}  // namespace ringstream::gpu
