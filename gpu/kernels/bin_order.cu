// Puts frames into the order of a matrix's entries. A ring crosses a row in a few pixels, so gathering it would use
// little of each line that is read. Instead a stretch of rows is read whole, and dealt out from shared memory: its
// share of a bin is one run of entries.

#include <type_traits>

#include "gpu/kernels/plain_frame.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t ordering_threads = 512;

/// A thread reads this many neighbouring pixels at once.
constexpr std::uint32_t run_pixels = 8;
/// It loads this many moves before it makes them, so that the loads are in flight together.
constexpr std::uint32_t moves_at_once = 6;

template <typename Pixel>
using BinnedCount = std::conditional_t<std::is_unsigned_v<Pixel> && sizeof(Pixel) < 4, std::uint16_t, float>;

template <typename Count>
__device__ Count binned_flag() {
  return std::is_same_v<Count, float> ? NAN : BinnedFrames::short_flag;
}

template <typename Count>
__device__ Count binned_count(const PlainFrame& frame, std::uint32_t bits) {
  if (!frame.is_valid(bits)) return binned_flag<Count>();
  if constexpr (std::is_same_v<Count, float>)
    return frame.float_of(bits);
  else
    return bits;
}

/// The frames that share a thread block, and so each load of a move.
template <typename Count>
constexpr std::uint32_t frames_together = sizeof(std::uint32_t) / sizeof(Count);

/// Neighbouring pixels, packed as they are in memory.
template <typename Pixel>
class PixelRun {
 public:
  /// Beyond the frame's end it repeats the last pixel.
  __device__ void load(const std::uint8_t* frame, std::uint32_t first, std::uint32_t pixels) {
    const auto* const source = reinterpret_cast<const Stored*>(frame);
    if (first + run_pixels <= pixels && reinterpret_cast<std::uintptr_t>(frame) % alignof(Words) == 0) {
      packed_ = *reinterpret_cast<const Words*>(source + first);
      return;
    }
#pragma unroll
    for (std::uint32_t index = 0; index < run_pixels; ++index) {
      const std::uint32_t bits = static_cast<std::make_unsigned_t<Stored>>(source[min(first + index, pixels - 1)]);
      packed_.words[index / in_word] |= bits << shift_of(index);
    }
  }

  /// As `PlainFrame::bits_at`.
  __device__ std::uint32_t bits_at(std::uint32_t index) const {
    return static_cast<Stored>(packed_.words[index / in_word] >> shift_of(index));
  }

 private:
  using Stored = std::conditional_t<std::is_same_v<Pixel, float>, std::uint32_t, Pixel>;
  static constexpr std::uint32_t in_word = sizeof(std::uint32_t) / sizeof(Pixel);
  struct alignas(sizeof(Pixel) == 1 ? 8 : 16) Words {
    std::uint32_t words[run_pixels / in_word];
  };

  __device__ static std::uint32_t shift_of(std::uint32_t index) { return index % in_word * 8 * sizeof(Pixel); }

  Words packed_{};
};

template <typename Pixel, typename Count = BinnedCount<Pixel>>
__global__ __launch_bounds__(ordering_threads) void deal_stretch(const __grid_constant__ PlainFrames plain,
                                                                 const __grid_constant__ DenseMatrix matrix,
                                                                 const __grid_constant__ BinnedFrames binned) {
  constexpr DataType type = data_type_of<Pixel>();
  constexpr std::uint32_t frames = frames_together<Count>;
  constexpr std::uint32_t turns = stretch_pixels / run_pixels / ordering_threads;
  struct alignas(4) Cell {
    Count of_frame[frames];
  };
  // The last is for padding.
  __shared__ alignas(16) Cell cells[stretch_pixels + 1];
  const std::uint32_t stretch = blockIdx.y;
  const std::uint32_t first_frame = blockIdx.x * frames;
  const std::uint32_t first_move = matrix.first_move[stretch];
  const std::uint32_t end_move = matrix.first_move[stretch + 1];
  if (first_move == end_move) return;

  bool wanted[frames];
  PixelRun<Pixel> runs[turns][frames];
#pragma unroll
  for (std::uint32_t slot = 0; slot < frames; ++slot) {
    const std::uint32_t frame = binned.first + first_frame + slot;
    wanted[slot] = first_frame + slot < binned.count && binned.declined[frame] == 0;
    if (threadIdx.x == 0) cells[stretch_pixels].of_frame[slot] = binned_flag<Count>();
#pragma unroll
    for (std::uint32_t turn = 0; turn < turns; ++turn) {
      const std::uint32_t first = stretch * stretch_pixels + (turn * ordering_threads + threadIdx.x) * run_pixels;
      if (!wanted[slot]) continue;
      runs[turn][slot].load(plain.frames.plain_frame(frame), first, plain.frames.pixels);
    }
  }
  const PlainFrame any_frame(plain, binned.first, type);
#pragma unroll
  for (std::uint32_t turn = 0; turn < turns; ++turn) {
#pragma unroll
    for (std::uint32_t index = 0; index < run_pixels; ++index) {
      Cell cell;
#pragma unroll
      for (std::uint32_t slot = 0; slot < frames; ++slot) {
        cell.of_frame[slot] = binned_count<Count>(any_frame, runs[turn][slot].bits_at(index));
      }
      cells[(turn * ordering_threads + threadIdx.x) * run_pixels + index] = cell;
    }
  }
  __syncthreads();

  Count* const counts = static_cast<Count*>(binned.counts) + std::size_t{first_frame} * matrix.entries;
  for (std::uint32_t first = first_move + threadIdx.x; first < end_move; first += moves_at_once * ordering_threads) {
    std::uint32_t to[moves_at_once];
    std::uint32_t from[moves_at_once];
#pragma unroll
    for (std::uint32_t turn = 0; turn < moves_at_once; ++turn) {
      const std::uint32_t move = min(first + turn * ordering_threads, end_move - 1);
      to[turn] = __ldg(matrix.move_to + move);
      from[turn] = __ldg(matrix.move_from + move);
    }
#pragma unroll
    for (std::uint32_t turn = 0; turn < moves_at_once; ++turn) {
      const Cell cell = cells[from[turn]];
      const bool exists = first + turn * ordering_threads < end_move;
#pragma unroll
      for (std::uint32_t slot = 0; slot < frames; ++slot) {
        if (exists && wanted[slot]) counts[std::size_t{slot} * matrix.entries + to[turn]] = cell.of_frame[slot];
      }
    }
  }
}

}  // namespace

void order_by_bin(const PlainFrames& plain, const DenseMatrix& matrix, const BinnedFrames& binned,
                  cudaStream_t stream) {
  const auto launch_for = [&]<typename Pixel>(Pixel /*zero*/) {
    if (binned.type != data_type_of<Pixel>()) return;
    constexpr std::uint32_t frames = frames_together<BinnedCount<Pixel>>;
    const dim3 grid((binned.count + frames - 1) / frames, (plain.frames.pixels + stretch_pixels - 1) / stretch_pixels);
    deal_stretch<Pixel><<<grid, ordering_threads, 0, stream>>>(plain, matrix, binned);
  };
  launch_for(std::uint8_t{});
  launch_for(std::uint16_t{});
  launch_for(std::uint32_t{});
  launch_for(std::int16_t{});
  launch_for(std::int32_t{});
  launch_for(float{});
}

}  // namespace ringstream::gpu
