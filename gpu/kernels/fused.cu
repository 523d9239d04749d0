#include <algorithm>

#include "gpu/kernels/fused.hpp"
#include "gpu/kernels/load_tile.cuh"
#include "gpu/kernels/shared_memory.hpp"
#include "gpu/kernels/single_pixels.cuh"

namespace ringstream::gpu {
namespace {

/// One tile of `Frames` frames. A warp decodes each; then every weight that is loaded serves them all.
template <std::uint32_t Bits, std::uint32_t Frames>
struct SharedTiles {
  /// A bit for each pixel that is added on its own.
  alignas(16) std::uint32_t singled_out[Frames][TileLayout{Bits}.columns()];
  bool awaits_product[Frames];
  /// Last, so that a batch of fewer frames can do without the rest.
  alignas(16) std::uint8_t tiles[Frames][tile_stride];
};

/// For each multiprocessor. With nine, a large card takes all tiles of a single 4M frame at once, and answers sooner.
constexpr std::uint32_t resident_blocks(std::uint32_t frames) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (frames == quad_frames) return 9;
#endif
  return 24 / frames;
}

/// One lane's part of a frame's statistics.
struct StatisticsPart {
  std::uint64_t total = 0;
  std::uint32_t maximum_plus_one = 0;
  std::uint32_t flagged = 0;
  std::uint32_t above_cut = 0;

  /// `column` has the bias of signed counts.
  template <std::uint32_t Bits, bool Signed>
  __device__ void add(const Column<Bits>& column, std::uint32_t valid, std::uint32_t flags, const Threshold& cut) {
    total += column.total(valid) - (Signed ? std::uint64_t{sign_bias(Bits)} * __popc(valid) : 0);
    if (valid != 0) maximum_plus_one = max(maximum_plus_one, column.maximum(valid) + (Signed ? 0 : 1));
    flagged += __popc(flags);
    above_cut += __popc(column.above(cut) & valid);
  }

  __device__ void flush(CountStatistics& statistics) const {
    const CountStatistics warp{static_cast<std::int64_t>(warp_sum(total)), warp_max(maximum_plus_one),
                               warp_sum(flagged), warp_sum(above_cut)};
    if (lane_index() != 0) return;
    add_unless_zero(&statistics.total, warp.total);
    atomicMax(&statistics.maximum_plus_one, warp.maximum_plus_one);
    if (warp.flagged != 0) atomicAdd(&statistics.flagged, warp.flagged);
    if (warp.above_cut != 0) atomicAdd(&statistics.above_cut, warp.above_cut);
  }
};

template <std::uint32_t Bits, bool Signed>
__device__ std::uint32_t flagged_in(const FusedWork& work, const Column<Bits>& column) {
  const Column<Bits> biased = column.template biased<Signed>();
  return biased.above(work.largest_valid) | (Signed ? ~biased.above(work.below_smallest) : 0);
}

/// The pixels whose low 16 bits are not all of them.
template <std::uint32_t Bits, bool Signed>
__device__ std::uint32_t wide_in(const Column<Bits>& column) {
  if constexpr (Signed && Bits == 32)
    return column.any_of(15, 32) & ~column.all_of(15, 32);
  else
    return column.any_of(16, 32);
}

/// Picks the pixels to be added one by one.
template <std::uint32_t Bits, bool Signed>
__device__ Choice single_out(const FusedWork& work, std::uint32_t number, const std::uint8_t* tile,
                             std::uint32_t* singled_out) {
  using Words = LaneColumns<Bits>;
  /// Up to here, adding pixels one by one costs less than the product.
  constexpr std::uint32_t most_in_sparse_tile = TileLayout{Bits}.pixels() / 24;
  /// Few tiles have counts beyond these planes, and few detectors flag counts within them.
  constexpr std::uint32_t usual_planes = Bits == 8 ? 7 : 12;
  const Words unmasked = reinterpret_cast<const Words*>(work.unmasked)[number * warp_lanes + lane_index()];
  Words filled = Words::any_of(tile, 0, faint_planes);
  const Words middle = Words::any_of(tile, faint_planes, usual_planes);
  const Words high = Words::any_of(tile, usual_planes, Bits);
  std::uint32_t bright = 0;
  std::uint32_t unusual = Signed || work.largest_valid.count < (1U << usual_planes) ? ~0U : 0;
#pragma unroll
  for (std::uint32_t index = 0; index < Words::count; ++index) {
    const std::uint32_t above_faint = (middle.words[index] | high.words[index]) & unmasked.words[index];
    filled.words[index] = (filled.words[index] & unmasked.words[index]) | above_faint;
    bright |= above_faint;
    unusual |= high.words[index] & unmasked.words[index];
  }
  const bool sparse = warp_sum(filled.bits_set()) <= most_in_sparse_tile && !work.extrema;
  Words& chosen = reinterpret_cast<Words*>(singled_out)[lane_index()];
  chosen = sparse ? filled : Words{};
  if (!sparse && __any_sync(all_lanes, unusual != 0)) {
    __syncwarp();
    constexpr std::uint32_t columns = TileLayout{Bits}.columns();
#pragma unroll 1
    for (std::uint32_t index = lane_index(); index < columns; index += warp_lanes) {
      const Column<Bits> column(tile, index);
      singled_out[index] = (flagged_in<Bits, Signed>(work, column) | wide_in<Bits, Signed>(column)) &
                           __ldg(work.unmasked + number * columns + index);
    }
    __syncwarp();
  }
  __syncwarp();
  return {.own = Words(chosen).bits_set(), .sparse = sparse, .faint = !__any_sync(all_lanes, bright != 0)};
}

template <std::uint32_t Bits, bool Signed>
__device__ void add_statistics(const FusedWork& work, std::uint32_t frame, std::uint32_t number,
                               const std::uint8_t* tile) {
  constexpr std::uint32_t columns = TileLayout{Bits}.columns();
  StatisticsPart statistics;
#pragma unroll 1
  for (std::uint32_t index = lane_index(); index < columns; index += warp_lanes) {
    const std::uint32_t unmasked = __ldg(work.unmasked + number * columns + index);
    const Column<Bits> column(tile, index);
    const std::uint32_t flags = flagged_in<Bits, Signed>(work, column) & unmasked;
    statistics.add<Bits, Signed>(column.template biased<Signed>(), unmasked & ~flags, flags, work.cut);
  }
  statistics.flush(work.statistics[frame]);
}

template <std::uint32_t Bits>
__device__ void note_unexplained(const FusedWork& work, std::uint32_t frame, std::uint32_t number,
                                 const std::uint8_t* tile) {
  constexpr std::uint32_t columns = TileLayout{Bits}.columns();
#pragma unroll 1
  for (std::uint32_t index = lane_index(); index < columns; index += warp_lanes) {
    const Column<Bits> column(tile, index);
    const std::uint32_t minus_one_or_two = column.all_of(1, Bits);
    const std::uint32_t negative_but_not_least = column.planes[Bits - 1] & column.any_of(0, Bits - 1);
    if ((negative_but_not_least & ~minus_one_or_two & __ldg(work.unmasked + number * columns + index)) != 0) {
      work.unexplained[frame] = 1;
    }
  }
}

/// Does what one warp can do with its frame's planes. Returns whether pixels are left in `tile` for the product.
template <std::uint32_t Bits, bool Signed>
__device__ bool unpack_tile(const FusedWork& work, std::uint32_t frame, std::uint32_t number, std::uint8_t* tile,
                            std::uint32_t* singled_out) {
  constexpr TileLayout layout{Bits};
  if (work.statistics != nullptr) add_statistics<Bits, Signed>(work, frame, number, tile);
  if (Bits > 8 && !Signed && work.unexplained != nullptr) note_unexplained<Bits>(work, frame, number, tile);
  if (work.matrix_count == 0) return false;
  const Choice choice = single_out<Bits, Signed>(work, number, tile, singled_out);
  if (__any_sync(all_lanes, choice.own != 0))
    add_single_pixels<Bits, Signed>(work, frame, number, tile, singled_out, choice);
  if (choice.sparse) return false;
  __syncwarp();
#pragma unroll 1
  for (std::uint32_t index = lane_index(); index < layout.columns(); index += warp_lanes) {
    Column<Bits, layout.rows()> column(tile, index);
    // Masked pixels have no weights, but clearing the gaps lets the transpose skip their high byte.
    column.keep_only(__ldg(work.unmasked + number * layout.columns() + index) & ~singled_out[index]);
    column.store_as_pixels(tile, index);
  }
  return true;
}

template <std::uint32_t Bits, bool Signed, std::uint32_t Frames>
__device__ void sum_stream(const FusedWork& work, const DeviceMatrix& matrix, const SharedTiles<Bits, Frames>& shared,
                           std::uint32_t stream) {
  constexpr std::uint32_t quads = Frames / quad_frames;
  const StepReader steps(matrix, stream);
  const std::uint32_t slot = lane_index() % quad_frames;
  const std::uint32_t first_frame = blockIdx.x * Frames;
  LaneFrames<quads> frames{.tile = shared.tiles[slot < work.frames.count ? slot : 0]};
#pragma unroll
  for (std::uint32_t quad = 0; quad < quads; ++quad) {
    frames.takes_part[quad] = shared.awaits_product[quad * quad_frames + slot];
    frames.first_sum[quad] = work.sums.index(first_frame + quad * quad_frames + slot, matrix.accumulator_base);
  }
  if (matrix.variance == Variance::none) {
    sum_counts<Bits, Signed, quads, Variance::none>(steps, frames, work.sums);
  } else if (matrix.variance == Variance::counting) {
    sum_counts<Bits, Signed, quads, Variance::counting>(steps, frames, work.sums);
  } else {
    sum_counts<Bits, Signed, quads, Variance::poisson>(steps, frames, work.sums);
  }
  if (!matrix.extrema) return;
#pragma unroll 1
  for (std::uint32_t own = slot; own < Frames; own += quad_frames) {
    if (!shared.awaits_product[own]) continue;
    find_extrema<Bits, Signed>(steps, shared.tiles[own], shared.singled_out[own], work.sums,
                               work.sums.index(first_frame + own, matrix.accumulator_base));
  }
  __syncwarp();
}

/// The grid is [tile, group of frames] with the groups innermost, so thread blocks that run together share a tile's
/// weights in the cache and add to different sums.
template <std::uint32_t Bits, bool Signed, std::uint32_t Frames>
__global__ __launch_bounds__(Frames* warp_lanes,
                             resident_blocks(Frames)) void accumulate(const __grid_constant__ FusedWork work) {
  extern __shared__ uint4 dynamic_shared[];
  auto& shared = *reinterpret_cast<SharedTiles<Bits, Frames>*>(dynamic_shared);
  const std::uint32_t warp = warp_index();
  const std::uint32_t frame = blockIdx.x * Frames + warp;
  const std::uint32_t number = blockIdx.y + blockIdx.z * gridDim.y;
  if (number * TileLayout{Bits}.pixels() >= work.frames.pixels) return;

  const bool awaits_product =
      load_tile<Bits>(work.frames, frame, number, shared.tiles[warp]) &&
      unpack_tile<Bits, Signed>(work, frame, number, shared.tiles[warp], shared.singled_out[warp]);
  if (lane_index() == 0) shared.awaits_product[warp] = awaits_product;
  if (__syncthreads_or(awaits_product) == 0) return;

#pragma unroll 1
  for (std::uint32_t index = 0; index < work.matrix_count; ++index) {
#pragma unroll 1
    for (std::uint32_t stream = warp; stream < streams_per_tile; stream += Frames) {
      sum_stream<Bits, Signed>(work, work.matrices[index], shared, number * streams_per_tile + stream);
    }
  }
}

template <std::uint32_t Bits, bool Signed, std::uint32_t Frames>
bool configure() {
  return allow_shared_memory(accumulate<Bits, Signed, Frames>, sizeof(SharedTiles<Bits, Frames>));
}

template <std::uint32_t Bits, bool Signed, std::uint32_t Frames>
void launch(const FusedWork& work, cudaStream_t stream) {
  constexpr std::uint32_t tallest_grid = 65535;
  const std::uint32_t tiles = work.frames.tiles();
  const std::uint32_t layers = (tiles + tallest_grid - 1) / tallest_grid;
  const dim3 grid((work.frames.count + Frames - 1) / Frames, (tiles + layers - 1) / layers, layers);
  const std::uint32_t unused_tiles = quad_frames - std::min(work.frames.count, quad_frames);
  const std::size_t shared_bytes = sizeof(SharedTiles<Bits, Frames>) - unused_tiles * tile_stride;
  accumulate<Bits, Signed, Frames><<<grid, Frames * warp_lanes, shared_bytes, stream>>>(work);
}

template <std::uint32_t Frames>
void launch_for_type(const FusedWork& work, cudaStream_t stream) {
  if (work.frames.bits == 8) launch<8, false, Frames>(work, stream);
  if (work.frames.bits == 16) (work.signed_counts ? launch<16, true, Frames> : launch<16, false, Frames>)(work, stream);
  if (work.frames.bits == 32) (work.signed_counts ? launch<32, true, Frames> : launch<32, false, Frames>)(work, stream);
}

template <std::uint32_t Frames>
bool configure_each_type() {
  return configure<8, false, Frames>() && configure<16, false, Frames>() && configure<32, false, Frames>() &&
         configure<16, true, Frames>() && configure<32, true, Frames>();
}

}  // namespace

bool configure_fused_kernels() {
  const bool room_for_eight = configure_each_type<8>();
  return configure_each_type<4>() && room_for_eight;
}

void accumulate_frames(const FusedWork& work, bool room_for_eight, cudaStream_t stream) {
  if (room_for_eight && work.frames.count > quad_frames) {
    launch_for_type<8>(work, stream);
  } else {
    launch_for_type<4>(work, stream);
  }
}

}  // namespace ringstream::gpu
