// Kernels that visit every pixel once and need no matrix.

#include "gpu/kernels/float_pair.cuh"
#include "gpu/kernels/plain_frame.cuh"
#include "gpu/kernels/warp.cuh"
#include "reduce/engine/gathered_pixel.hpp"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t statistics_threads = warp_lanes * warp_lanes;

/// A part of a frame's statistics. Only one of the totals is used.
struct PlainStatistics {
  FloatSum float_total;
  std::int64_t integer_total = 0;
  /// -1 without a valid pixel.
  std::int64_t greatest_rank = -1;
  std::uint32_t flagged = 0;
  std::uint32_t above_cut = 0;

  __device__ PlainStatistics of_warp() const {
    return {float_total.of_warp(), warp_sum(integer_total), warp_max(greatest_rank), warp_sum(flagged),
            warp_sum(above_cut)};
  }
};

/// One thread block a frame, so that the total has a fixed order.
__global__ __launch_bounds__(statistics_threads) void float_statistics(const __grid_constant__ PlainFrames plain,
                                                                       std::uint64_t first_above,
                                                                       FrameStatistics* statistics) {
  constexpr std::uint32_t pixels_at_once = 8;
  __shared__ alignas(PlainStatistics) std::byte storage[warp_lanes * sizeof(PlainStatistics)];
  auto* const of_warps = reinterpret_cast<PlainStatistics*>(storage);
  if (plain.frames.declined[blockIdx.x] != 0) return;
  const PlainFrame frame(plain, blockIdx.x);
  const bool floats = plain.valid.type == DataType::float32;
  PlainStatistics own;
  for (std::uint32_t first = threadIdx.x; first < plain.frames.pixels; first += pixels_at_once * statistics_threads) {
    std::uint32_t bits[pixels_at_once];
    bool unmasked[pixels_at_once];
#pragma unroll
    for (std::uint32_t turn = 0; turn < pixels_at_once; ++turn) {
      const std::uint32_t pixel = first + turn * statistics_threads;
      bits[turn] = frame.bits_at(min(pixel, plain.frames.pixels - 1));
      unmasked[turn] = frame.unmasked(min(pixel, plain.frames.pixels - 1)) && pixel < plain.frames.pixels;
    }
#pragma unroll
    for (std::uint32_t turn = 0; turn < pixels_at_once; ++turn) {
      const bool valid = frame.is_valid(bits[turn]);
      own.flagged += unmasked[turn] && !valid;
      if (!unmasked[turn] || !valid) continue;
      own.above_cut += frame.rank_of(bits[turn]) >= first_above;
      own.greatest_rank = max(own.greatest_rank, std::int64_t{frame.rank_of(bits[turn])});
      if (floats) {
        own.float_total += __uint_as_float(bits[turn]);
      } else {
        own.integer_total += frame.integer_of(bits[turn]);
      }
    }
    own.float_total.tidy();
  }
  own = own.of_warp();
  if (lane_index() == 0) of_warps[threadIdx.x / warp_lanes] = own;
  __syncthreads();
  if (threadIdx.x >= warp_lanes) return;
  own = of_warps[lane_index()].of_warp();
  if (threadIdx.x != 0) return;
  statistics[blockIdx.x] = {.total = floats ? own.float_total.value() : static_cast<double>(own.integer_total),
                            .maximum = own.greatest_rank < 0 ? NAN : value_of_rank(own.greatest_rank, plain.valid.type),
                            .flagged = own.flagged,
                            .above_cut = own.above_cut};
}

/// Calls `keep(pixel, place)` for this warp's segment's pixels above the cut, in order, and returns their number.
template <typename Keep>
__device__ std::uint32_t visit_above(const PlainFrames& plain, std::uint64_t first_above, Keep keep) {
  if (plain.frames.declined[blockIdx.y] != 0) return 0;
  const PlainFrame frame(plain, blockIdx.y);
  std::uint32_t found = 0;
#pragma unroll 8
  for (std::uint32_t offset = 0; offset < sparse_segment_pixels; offset += warp_lanes) {
    const std::uint32_t pixel = blockIdx.x * sparse_segment_pixels + offset + lane_index();
    const std::uint32_t bits = frame.bits_at(min(pixel, plain.frames.pixels - 1));
    const bool above = pixel < plain.frames.pixels && frame.unmasked(pixel) && frame.is_valid(bits) &&
                       frame.rank_of(bits) >= first_above;
    const std::uint32_t lanes = __ballot_sync(all_lanes, above);
    if (above) keep(frame, pixel, found + __popc(lanes & ((1U << lane_index()) - 1)));
    found += __popc(lanes);
  }
  return found;
}

__global__ void count_segment(const __grid_constant__ PlainFrames plain, std::uint64_t first_above,
                              std::uint64_t* counts) {
  const std::uint32_t found = visit_above(plain, first_above, [](const PlainFrame&, std::uint32_t, std::uint32_t) {});
  if (threadIdx.x == 0) counts[std::size_t{blockIdx.y} * gridDim.x + blockIdx.x] = found;
}

__global__ void list_segment(const __grid_constant__ PlainFrames plain, std::uint64_t first_above,
                             const std::uint64_t* starts, std::uint32_t* indices, void* values) {
  const std::uint64_t start = starts[std::size_t{blockIdx.y} * gridDim.x + blockIdx.x];
  visit_above(plain, first_above, [&](const PlainFrame& frame, std::uint32_t pixel, std::uint32_t place) {
    indices[start + place] = pixel;
    if (plain.frames.bits == 8) static_cast<std::uint8_t*>(values)[start + place] = frame.bits_at(pixel);
    if (plain.frames.bits == 16) static_cast<std::uint16_t*>(values)[start + place] = frame.bits_at(pixel);
    if (plain.frames.bits == 32) static_cast<std::uint32_t*>(values)[start + place] = frame.bits_at(pixel);
  });
}

template <typename Visit>
__device__ void visit_segment(const PlainFrames& plain, Visit visit) {
  if (plain.frames.declined[blockIdx.y] != 0) return;
  const PlainFrame frame(plain, blockIdx.y);
  const std::uint32_t end = min(plain.frames.pixels, (blockIdx.x + 1) * sparse_segment_pixels);
  for (std::uint32_t pixel = blockIdx.x * sparse_segment_pixels + threadIdx.x; pixel < end; pixel += blockDim.x) {
    visit(frame, pixel);
  }
}

__global__ void search_segment(const __grid_constant__ PlainFrames plain, std::uint8_t* found) {
  visit_segment(plain, [&](const PlainFrame& frame, std::uint32_t pixel) {
    if (frame.is_unexplained(frame.bits_at(pixel)) && frame.unmasked(pixel)) found[blockIdx.y] = 1;
  });
}

__global__ void flag_segment(const __grid_constant__ PlainFrames plain, void* dense, DataType type) {
  visit_segment(plain, [&](const PlainFrame& frame, std::uint32_t pixel) {
    if (!frame.is_flag(frame.bits_at(pixel))) return;
    set_flag(dense, std::size_t{blockIdx.y} * plain.frames.pixels + pixel, type);
  });
}

dim3 segment_grid(const PlainFrames& plain) {
  return {(plain.frames.pixels + sparse_segment_pixels - 1) / sparse_segment_pixels, plain.frames.count};
}

/// One thread block a row.
template <typename From, typename To>
__global__ void gather_rows(const StridedFrames frames, To* packed) {
  const auto frame = static_cast<std::ptrdiff_t>(blockIdx.x / frames.shape.rows);
  const auto row = static_cast<std::ptrdiff_t>(blockIdx.x % frames.shape.rows);
  const std::byte* source = frames.data + frame * frames.strides[0] + row * frames.strides[1];
  for (std::ptrdiff_t column = threadIdx.x; column < frames.shape.columns; column += blockDim.x) {
    const std::byte* element = source + column * frames.strides[2];
    From value;
    if (reinterpret_cast<std::uintptr_t>(element) % sizeof value == 0) {
      value = *reinterpret_cast<const From*>(element);
    } else {
      memcpy(&value, element, sizeof value);
    }
    packed[blockIdx.x * frames.shape.columns + column] = gathered_pixel<To>(value);
  }
}

template <typename From>
void launch_gather(const StridedFrames& frames, void* packed, cudaStream_t stream) {
  using To = Gathered<From>;
  gather_rows<From><<<frames.count * frames.shape.rows, 256, 0, stream>>>(frames, static_cast<To*>(packed));
}

}  // namespace

void float_frame_statistics(const PlainFrames& plain, double cut, FrameStatistics* statistics, cudaStream_t stream) {
  float_statistics<<<plain.frames.count, statistics_threads, 0, stream>>>(
      plain, first_rank_above(cut, plain.valid.type), statistics);
}

void find_unexplained(const PlainFrames& plain, std::uint8_t* found, cudaStream_t stream) {
  search_segment<<<segment_grid(plain), 256, 0, stream>>>(plain, found);
}

void copy_flags(const PlainFrames& plain, void* dense, DataType type, cudaStream_t stream) {
  flag_segment<<<segment_grid(plain), 256, 0, stream>>>(plain, dense, type);
}

void count_above(const PlainFrames& plain, double cut, std::uint64_t* counts, cudaStream_t stream) {
  count_segment<<<segment_grid(plain), warp_lanes, 0, stream>>>(plain, first_rank_above(cut, plain.valid.type), counts);
}

void list_above(const PlainFrames& plain, double cut, const std::uint64_t* starts, std::uint32_t* indices, void* values,
                cudaStream_t stream) {
  list_segment<<<segment_grid(plain), warp_lanes, 0, stream>>>(plain, first_rank_above(cut, plain.valid.type), starts,
                                                               indices, values);
}

void gather_frames(const StridedFrames& frames, void* packed, cudaStream_t stream) {
  if (frames.count * frames.shape.pixels() == 0) return;
  visit_type(frames.type, [](auto zero) { return &launch_gather<decltype(zero)>; })(frames, packed, stream);
}

}  // namespace ringstream::gpu
