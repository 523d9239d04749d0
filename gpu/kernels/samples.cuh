#pragma once

// One warp for each bin of each frame. Frames are innermost in the grid, so that they share the matrix in the cache.

#include "gpu/kernels/dense.hpp"
#include "gpu/kernels/warp.cuh"
#include "reduce/engine/bin_moments.hpp"

namespace ringstream::gpu {

inline constexpr std::uint32_t bin_warps_per_block = 4;
inline constexpr std::uint32_t bin_threads = bin_warps_per_block * warp_lanes;

inline std::uint32_t blocks_for_bins(std::uint32_t frames, const DenseMatrix& matrix) {
  return (std::size_t{frames} * matrix.bins + bin_warps_per_block - 1) / bin_warps_per_block;
}

struct BinTask {
  /// Beyond the matrix's for the last block's spare warps.
  std::size_t bin;
  std::uint32_t frame;

  __device__ explicit BinTask(std::uint32_t frames) {
    const std::size_t task = std::size_t{blockIdx.x} * bin_warps_per_block + warp_index();
    bin = task / frames;
    frame = task % frames;
  }
};

/// The entries that a warp takes at once.
inline constexpr std::uint32_t turn_entries = warp_lanes * group_entries;

using SampleGroup = Sample[group_entries];

/// One bin of `BinnedFrames`. A sample's signal is NaN if its pixel is flagged.
template <typename Count>
class BinSamples {
 public:
  __device__ BinSamples(const BinnedFrames& frames, const DenseMatrix& matrix, const BinTask& task)
      : matrix_(matrix),
        counts_(static_cast<const Count*>(frames.counts) + std::size_t{task.frame} * matrix.entries),
        first_(matrix.first[task.bin]),
        end_(matrix.first[task.bin + 1]) {}

  __device__ std::uint32_t first() const { return first_; }
  __device__ std::uint32_t size() const { return end_ - first_; }

  /// Calls `visit(samples, entry)` in all lanes together, with neighbouring groups and their first entries.
  template <typename Visit>
  __device__ void for_each_group(Visit visit) const {
    std::uint32_t entry = first_ + lane_index() * group_entries;
    // The counts come from the card's memory and the matrix from its caches, so only the counts are loaded a turn
    // ahead.
    StoredCounts stored;
    load_counts(entry, stored);
#pragma unroll 1
    for (std::uint32_t turn = first_; turn < end_; turn += turn_entries, entry += turn_entries) {
      Floats weights;
      Floats normalizations;
      Floats darks;
      load_values(matrix_.weight, entry, weights);
      load_values(matrix_.normalization, entry, normalizations);
      load_values(matrix_.dark, entry, darks);
      SampleGroup samples;
#pragma unroll
      for (std::uint32_t index = 0; index < group_entries; ++index) {
        const float count = are_short ? widened(stored[index / 2], index % 2) : __uint_as_float(stored[index]);
        samples[index] = sample_of(count, weights[index], normalizations[index], darks[index]);
      }
      load_counts(entry + turn_entries, stored);
      visit(samples, entry);
    }
  }

  __device__ Sample at(std::uint32_t entry) const {
    const Count stored = __ldg(counts_ + entry);
    const std::uint32_t place = matrix_.place_of(entry);
    return sample_of(are_short ? widened(stored, 0) : stored, __ldg(matrix_.weight.at(place)),
                     __ldg(matrix_.normalization.at(place)), __ldg(matrix_.dark.at(place)));
  }

 private:
  static constexpr bool are_short = sizeof(Count) == 2;
  using Floats = float[group_entries];
  using StoredCounts = std::uint32_t[group_entries];

  __device__ Sample sample_of(float count, float weight, float normalization, float dark) const {
    return {weight, count - dark, variance_of_count(count, matrix_.errors), normalization};
  }

  /// Sets the count into the mantissa of 2^23, since conversions run at an eighth of the rate of additions.
  __device__ static float widened(std::uint32_t counts, std::uint32_t half) {
    const float count = __uint_as_float(__byte_perm(counts, 0x4b000000, half == 0 ? 0x7410 : 0x7432)) - 0x1p23F;
    return count == BinnedFrames::short_flag ? NAN : count;
  }

  /// Beyond the bin's end all bits are set, which is a flag in either type.
  __device__ void load_counts(std::uint32_t entry, StoredCounts& stored) const {
    uint4 parts[sizeof(Count) / 2];
#pragma unroll
    for (std::uint32_t part = 0; part < std::size(parts); ++part) {
      parts[part] = {~0U, ~0U, ~0U, ~0U};
      if (entry < end_) parts[part] = __ldg(reinterpret_cast<const uint4*>(counts_ + entry) + part);
    }
    memcpy(stored, parts, sizeof parts);
  }

  __device__ void load_values(const EntryValues& source, std::uint32_t entry, Floats& values) const {
    const std::uint32_t place = min(entry, end_ - group_entries) / 2;
    const float4 halves[] = {__ldg(reinterpret_cast<const float4*>(source.at(place))),
                             __ldg(reinterpret_cast<const float4*>(source.at(place + matrix_.entries / 2)))};
    memcpy(values, halves, sizeof values);
  }

  const DenseMatrix& matrix_;
  const Count* counts_;
  std::uint32_t first_;
  std::uint32_t end_;
};

}  // namespace ringstream::gpu
