#pragma once

// The kernels that read plain pixels: filters and azimuthal errors, float frames, sparsifying and gathering.

#include <cuda_runtime_api.h>

#include <array>
#include <cstring>

#include "gpu/kernels/chunk_index.hpp"
#include "gpu/kernels/outputs.hpp"
#include "reduce/engine/valid_values.hpp"

namespace ringstream::gpu {

/// `ValidValues` without float64. A pixel's rank is an unsigned integer that rises with its value.
struct RankedValues {
  /// The valid ranks. There are none if `least` is the greater.
  std::uint32_t least;
  std::uint32_t greatest;
  /// Flags that lie between them, in float frames. Those not in use are NaN.
  std::array<float, 5> markers;
};

/// The NaNs at both ends of the floats count as infinite.
RINGSTREAM_HOST_DEVICE inline double value_of_rank(std::uint32_t rank, DataType type) {
  constexpr std::uint32_t sign = 1U << 31U;
  if (type == DataType::int16 || type == DataType::int32) return static_cast<std::int32_t>(rank ^ sign);
  if (type != DataType::float32) return rank;
  const std::uint32_t bits = rank >= sign ? rank ^ sign : ~rank;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  if (std::isnan(value)) return rank >= sign ? HUGE_VAL : -HUGE_VAL;
  return value;
}

/// The least rank whose value is above `cut`, which is 2^32 if there is none.
std::uint64_t first_rank_above(double cut, DataType type);

/// Frames that are not compressed, and what is valid in them.
struct PlainFrames {
  DeviceFrames frames;
  ValidValues valid;
  RankedValues ranked;
  /// A bit for each pixel.
  const std::uint32_t* unmasked;
};

/// A lane takes this many neighbouring entries of a bin at once, so that one scan of the warp serves them all.
inline constexpr std::uint32_t group_entries = 8;
/// Frames are put into the order of bins in stretches of this many pixels.
inline constexpr std::uint32_t stretch_pixels = 8192;

/// A number for each entry of a matrix, at its `place_of`.
struct EntryValues {
  const float* values;
  /// 0 if all are the same. Four are stored then, and kernels need no branch for it.
  std::uint32_t place_mask;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE const float* at(std::uint32_t place) const {
    return values + (place & place_mask);
  }
};

/// A `BinMajorMatrix` on the card. Each bin is padded to whole groups with entries that count as flagged.
struct DenseMatrix {
  static constexpr std::uint32_t no_pixel = ~0U;

  const std::uint32_t* first;
  /// By entry, for linear integrations only.
  const std::uint32_t* pixel;
  /// For the others, the entries stretch by stretch: where each stretch starts, the entry, and its pixel within the
  /// stretch. That is `stretch_pixels` for padding.
  const std::uint32_t* first_move;
  const std::uint32_t* move_to;
  const std::uint16_t* move_from;
  EntryValues weight;
  EntryValues normalization;
  EntryValues dark;
  /// By bin: the size of all shares that have a negative factor.
  const float* negative_shares;
  std::uint32_t bins;
  std::uint32_t entries;
  ErrorModel errors;
  /// No normalization or dark is near the ends of float32's range.
  bool moderate;

  /// The first halves of all groups come first, so that a warp's loads of 16 bytes a lane leave no gaps.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t place_of(std::uint32_t entry) const {
    return entry / 4 % 2 * (entries / 2) + entry / group_entries * 4 + entry % 4;
  }
};

/// A linear integration of float frames, in a fixed order.
void sum_float_frames(const PlainFrames& plain, const DenseMatrix& matrix, const BinOutputs& outputs,
                      cudaStream_t stream);

/// Some frames of a pass, with a count for each entry of a matrix. Filters read a bin several times, and here its
/// pixels lie side by side.
struct BinnedFrames {
  static constexpr std::uint16_t short_flag = UINT16_MAX;

  /// [frame, entry]: uint16 if `are_short`, or else float32 with NaN for a flag.
  void* counts;
  DataType type;
  /// Among the pass's frames.
  std::uint32_t first;
  std::uint32_t count;
  const std::uint32_t* declined;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool are_short() const {
    return type == DataType::uint8 || type == DataType::uint16;
  }
};

void order_by_bin(const PlainFrames& plain, const DenseMatrix& matrix, const BinnedFrames& binned, cudaStream_t stream);

/// With no iterations, this is the plain mean with azimuthal errors.
void clip_frames(const BinnedFrames& binned, const DenseMatrix& matrix, SigmaClip clip, const BinOutputs& outputs,
                 cudaStream_t stream);

void quantiles_of_frames(const BinnedFrames& binned, const DenseMatrix& matrix, Quantiles quantiles,
                         const BinOutputs& outputs, cudaStream_t stream);

/// `statistics` is [frame].
void float_frame_statistics(const PlainFrames& plain, double cut, FrameStatistics* statistics, cudaStream_t stream);

/// Sets `found[frame]`, which is zeroed, where an unmasked pixel `is_unexplained`.
void find_unexplained(const PlainFrames& plain, std::uint8_t* found, cudaStream_t stream);

/// Flags the same pixels in `dense`, which holds as many frames of `type`.
void copy_flags(const PlainFrames& plain, void* dense, DataType type, cudaStream_t stream);

inline constexpr std::uint32_t sparse_segment_pixels = 4096;

/// `counts` is [frame, segment]: the valid pixels above the cut.
void count_above(const PlainFrames& plain, double cut, std::uint64_t* counts, cudaStream_t stream);
/// `starts` is [frame, segment]: where those pixels go.
void list_above(const PlainFrames& plain, double cut, const std::uint64_t* starts, std::uint32_t* indices, void* values,
                cudaStream_t stream);

/// Packs frames that lie in device memory, as their `gathered_type`.
void gather_frames(const StridedFrames& frames, void* packed, cudaStream_t stream);

}  // namespace ringstream::gpu
