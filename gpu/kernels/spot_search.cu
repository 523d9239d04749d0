// One kernel marks the strong pixels. Another grows each spot in one warp's registers, so that no memory depends on how
// many pixels are strong. That one runs twice: to count the spots, and to write each in its place.

#include "gpu/kernels/spot_search.hpp"
#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu {
namespace {

constexpr int marking_threads = 256;
constexpr int halo = (largest_spot_box + 1) / 2;
constexpr int marked_columns = marking_threads - 2 * halo;
constexpr int marked_rows = 64;
constexpr int rows_per_block = 4;
static_assert(marked_columns % 32 == 0 && marked_rows % 8 == 0 && spot_window_rows == warp_lanes);

template <typename T>
class PixelTallies {
 public:
  __device__ PixelTallies(const SpotWork& work, std::uint32_t frame)
      : work_(work), pixels_(reinterpret_cast<const T*>(work.frames.plain_frame(frame))) {}

  __device__ Tally operator()(int row, int column) const {
    // Without a branch, so that several loads are under way at once.
    const bool inside = static_cast<std::uint32_t>(row) < static_cast<std::uint32_t>(work_.rows) &&
                        static_cast<std::uint32_t>(column) < static_cast<std::uint32_t>(work_.columns);
    const std::uint32_t index = inside ? row * work_.columns + column : 0;
    const Tally pixel = work_.rule.tally_of(__ldg(pixels_ + index));
    const bool unmasked = (__ldg(work_.unmasked + index / 32) >> (index % 32) & 1U) != 0;
    return inside && unmasked ? pixel : 0;
  }

 private:
  const SpotWork& work_;
  const T* pixels_;
};

__device__ std::uint32_t* strong_row(const SpotWork& work, std::uint32_t frame, int row) {
  return work.strong + (std::size_t{frame} * work.rows + row) * work.row_words();
}

__host__ __device__ int marked_strips(const SpotWork& work) {
  return (work.columns + marked_columns - 1) / marked_columns;
}

/// Takes a strip eight rows at a time. First each thread goes down a column, and sums it over the box's rows. Then
/// each slides the box along eight pixels of a row, which make one byte of the bitmap.
template <typename T>
__global__ __launch_bounds__(marking_threads) void mark_strong_pixels(const __grid_constant__ SpotWork work) {
  // The odd length spreads the rows over the banks.
  __shared__ Tally sums[8][marking_threads + 1];
  __shared__ Tally pixels[8][marking_threads + 1];
  const std::uint32_t frame = blockIdx.y;
  if (work.frames.declined[frame] != 0) return;
  const PixelTallies<T> pixel_at(work, frame);
  const int reach = static_cast<int>(work.rule.search.box / 2);
  const int thread = static_cast<int>(threadIdx.x);
  const int first_column = static_cast<int>(blockIdx.x) % marked_strips(work) * marked_columns;
  const int first_row = static_cast<int>(blockIdx.x) / marked_strips(work) * marked_rows;
  const int column = first_column - halo + thread;
  const int own_line = thread % 8;
  const int own_byte = (first_column + thread) / 8;
  const int own_slot = halo + thread - own_line;

  Tally sum = 0;
  for (int row = first_row - reach; row < first_row + reach; ++row) sum += pixel_at(row, column);
  for (int top = first_row; top < min(work.rows, first_row + marked_rows); top += 8) {
#pragma unroll 4
    for (int line = 0; line < 8; ++line) {
      sum += pixel_at(top + line + reach, column);
      sums[line][thread] = sum;
      pixels[line][thread] = pixel_at(top + line, column);
      sum -= pixel_at(top + line - reach, column);
    }
    __syncthreads();
    if (thread < marked_columns && own_byte / 4 < work.row_words() && top + own_line < work.rows) {
      const Tally* const beside = &sums[own_line][own_slot];
      Tally box = 0;
      for (int distance = 0; distance < reach; ++distance) box += beside[distance] + beside[-1 - distance];
      std::uint32_t byte = 0;
#pragma unroll
      for (int bit = 0; bit < 8; ++bit) {
        box += beside[bit + reach];
        if (work.rule.is_strong(pixels[own_line][own_slot + bit], box)) byte |= 1U << bit;
        box -= beside[bit - reach];
      }
      reinterpret_cast<std::uint8_t*>(strong_row(work, frame, top + own_line))[own_byte] = byte;
    }
    __syncthreads();
  }
}

/// With the whole warp, a lane for each row of the window. Returns whether the seed begins a spot.
template <typename T>
__device__ bool measure_spot(const SpotRule& rule, const StrongPixels& strong, const PixelTallies<T>& pixel_at, int row,
                             int column, Spot* spot) {
  const int lane = static_cast<int>(lane_index());
  const std::uint64_t open = strong.around(row - 1 + lane, column);
  std::uint64_t members = lane == 1 ? spot_seed_bit : 0;
  for (std::uint64_t before = 0; __any_sync(all_lanes, members != before);) {
    before = members;
    members = grown_spot(before | __shfl_up_sync(all_lanes, before, 1) | __shfl_down_sync(all_lanes, before, 1), open);
    if (__any_sync(all_lanes, spoils_seed(members, lane))) return false;
  }
  const int pixels = warp_sum(__popcll(members));
  const std::uint64_t shadow = warp_reduce(members, [](std::uint64_t one, std::uint64_t other) { return one | other; });
  const int shift = __ffsll(static_cast<long long>(shadow)) - 1;
  const SpotBounds bounds{row, column - 32 + shift, __popc(__ballot_sync(all_lanes, members != 0)), __popcll(shadow)};
  if (bounds.width > largest_spot || static_cast<std::uint32_t>(pixels) < rule.search.min_pixels) return false;

  SpotRim rim;
  rim.survey(bounds, pixel_at, lane, warp_lanes);
  rim.all = warp_sum(rim.all);
  if (!rim.suffices(bounds)) return false;
  rim.brightest = warp_max(rim.brightest);
  SpotMoments moments;
  moments.add_row(bounds, lane - 1, static_cast<std::uint32_t>(members >> shift), rim, pixel_at);
  moments.peak = warp_max(moments.peak);
  if (!moments.stands_out(rim, rule)) return false;
  if (spot == nullptr) return true;

  rim.missing = warp_sum(rim.missing);
  moments = {warp_sum(moments.total), warp_sum(moments.down), warp_sum(moments.across), moments.peak};
  if (lane == 0) *spot = moments.spot(bounds, pixels, rim, rule);
  return true;
}

__device__ std::size_t sum_with_warp(const std::uint32_t* counts, std::uint32_t size) {
  std::size_t sum = 0;
  for (std::uint32_t index = lane_index(); index < size; index += warp_lanes) sum += counts[index];
  return warp_sum(sum);
}

/// A warp for each row takes the spots that begin in it. Without `spots` it counts them.
template <typename T>
__global__ __launch_bounds__(rows_per_block* warp_lanes) void walk_spots(const __grid_constant__ SpotWork work,
                                                                         Spot* spots) {
  const std::uint32_t frame = blockIdx.y;
  const int row = static_cast<int>(blockIdx.x * rows_per_block + warp_index());
  if (row >= work.rows || work.frames.declined[frame] != 0) return;
  std::uint32_t* const row_counts = work.row_counts + std::size_t{frame} * work.rows;
  if (spots != nullptr) {
    if (row_counts[row] == 0) return;
    spots += sum_with_warp(work.frame_counts, frame) + sum_with_warp(row_counts, row);
  }
  const StrongPixels strong{strong_row(work, frame, 0), work.rows, work.row_words()};
  const PixelTallies<T> pixel_at(work, frame);
  std::uint32_t count = 0;
  for (int first = 0; first < strong.row_words; first += warp_lanes) {
    const std::uint32_t own = strong.seeds(row, first + lane_index(), work.rule.search.min_pixels <= 1);
    for (std::uint32_t lanes = __ballot_sync(all_lanes, own != 0); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      for (std::uint32_t seeds = __shfl_sync(all_lanes, own, lane); seeds != 0; seeds &= seeds - 1) {
        const int column = 32 * (first + lane) + __ffs(seeds) - 1;
        count += measure_spot(work.rule, strong, pixel_at, row, column, spots != nullptr ? spots + count : nullptr);
      }
    }
  }
  if (spots != nullptr || lane_index() != 0) return;
  row_counts[row] = count;
  if (count != 0) atomicAdd(work.frame_counts + frame, count);
}

template <typename T>
void launch(const SpotWork& work, Spot* spots, cudaStream_t stream) {
  if (spots == nullptr) {
    const dim3 tiles(marked_strips(work) * ((work.rows + marked_rows - 1) / marked_rows), work.frames.count);
    mark_strong_pixels<T><<<tiles, marking_threads, 0, stream>>>(work);
  }
  const dim3 rows((work.rows + rows_per_block - 1) / rows_per_block, work.frames.count);
  walk_spots<T><<<rows, rows_per_block * warp_lanes, 0, stream>>>(work, spots);
}

}  // namespace

void count_spots(const SpotWork& work, cudaStream_t stream) { list_spots(work, nullptr, stream); }

void list_spots(const SpotWork& work, Spot* spots, cudaStream_t stream) {
  const DataType type = work.rule.valid.type;
  if (type == DataType::uint8) launch<std::uint8_t>(work, spots, stream);
  if (type == DataType::uint16) launch<std::uint16_t>(work, spots, stream);
  if (type == DataType::uint32) launch<std::uint32_t>(work, spots, stream);
  if (type == DataType::int16) launch<std::int16_t>(work, spots, stream);
  if (type == DataType::int32) launch<std::int32_t>(work, spots, stream);
  if (type == DataType::float32) launch<float>(work, spots, stream);
}

}  // namespace ringstream::gpu
