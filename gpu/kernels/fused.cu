#include "gpu/kernels/fused.hpp"
#include "gpu/kernels/load_tile.cuh"
#include "gpu/kernels/sparse_product.cuh"

namespace ringstream::gpu {
namespace {

enum class TileState : std::uint8_t { absent, ordinary, has_rare_pixels };

/// One tile of `Frames` frames. A warp decodes each; then every weight that is loaded serves them all.
template <std::uint32_t Bits, std::uint32_t Frames>
struct SharedTiles {
  union Scratch {
    lz4::Match matches[warp_lanes];
    std::uint32_t flagged[TileLayout{Bits}.columns()];
  };

  alignas(16) std::uint8_t tiles[Frames][tile_stride];
  Scratch scratch[Frames];
  TileState states[Frames];
};

/// One lane's part of a frame's statistics.
struct StatisticsPart {
  std::uint64_t total = 0;
  std::uint32_t maximum_plus_one = 0;
  std::uint32_t flagged = 0;
  std::uint32_t above_cut = 0;

  template <std::uint32_t Bits>
  __device__ void add(const Column<Bits>& column, std::uint32_t valid, std::uint32_t flags, const Threshold& cut) {
    total += column.total(valid);
    if (valid != 0) maximum_plus_one = max(maximum_plus_one, column.maximum(valid) + 1);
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

/// Turns planes into pixels, with flagged ones noted and cleared.
template <std::uint32_t Bits>
__device__ TileState unpack_tile(const FusedWork& work, std::uint32_t frame, std::uint32_t number, std::uint8_t* tile,
                                 std::uint32_t* flagged) {
  constexpr std::uint32_t columns = TileLayout{Bits}.columns();
  StatisticsPart statistics;
  std::uint32_t rare = 0;
#pragma unroll 1
  for (std::uint32_t index = lane_index(); index < columns; index += warp_lanes) {
    const std::uint32_t unmasked = __ldg(work.unmasked + number * columns + index);
    Column<Bits> column(tile, index);
    const std::uint32_t flags = column.above(work.largest_valid) & unmasked;
    const std::uint32_t valid = unmasked & ~flags;
    flagged[index] = flags;
    if (Bits == 32 || flags != 0) column.keep_only(valid);
    if (work.statistics != nullptr) statistics.add(column, valid, flags, work.cut);
    const std::uint32_t large = column.large();
    rare |= flags | large;
    column.store_as_pixels(tile, index, large != 0);
  }
  if (work.statistics != nullptr) statistics.flush(work.statistics[frame]);
  return __any_sync(all_lanes, rare != 0) ? TileState::has_rare_pixels : TileState::ordinary;
}

/// Zeros add nothing, so a frame that is absent needs no test in the sums.
__device__ void clear_tile(std::uint8_t* tile) {
  __syncwarp();
  for (std::uint32_t index = lane_index(); index < tile_bytes / sizeof(uint4); index += warp_lanes) {
    reinterpret_cast<uint4*>(tile)[index] = {};
  }
}

template <std::uint32_t Bits, std::uint32_t Frames>
__device__ void sum_stream(const FusedWork& work, const DeviceMatrix& matrix, const SharedTiles<Bits, Frames>& shared,
                           std::uint32_t number, std::uint32_t stream) {
  constexpr std::uint32_t quads = Frames / quad_frames;
  const StepRange steps(matrix, number * streams_per_tile + stream);
  const std::uint32_t slot = lane_index() % quad_frames;
  const std::uint32_t first_frame = blockIdx.x * Frames;
  const std::size_t first_sum = work.sums.index(first_frame + slot, matrix.accumulator_base);
  if (matrix.variance == Variance::none) {
    sum_counts<Bits, quads, Variance::none>(steps, shared.tiles[slot], work.sums, first_sum);
  } else if (matrix.variance == Variance::counting) {
    sum_counts<Bits, quads, Variance::counting>(steps, shared.tiles[slot], work.sums, first_sum);
  } else {
    sum_counts<Bits, quads, Variance::poisson>(steps, shared.tiles[slot], work.sums, first_sum);
  }

#pragma unroll 1
  for (std::uint32_t own = slot; own < Frames; own += quad_frames) {
    const TileState state = shared.states[own];
    if (state == TileState::absent || (state == TileState::ordinary && !matrix.extrema)) continue;
    const RareTile tile{shared.tiles[own], shared.scratch[own].flagged, number * TileLayout{Bits}.pixels()};
    sum_rare<Bits>(matrix, steps, tile, work.sums, work.sums.index(first_frame + own, matrix.accumulator_base));
  }
  __syncwarp();
}

/// The grid is [tile, group of frames] with the groups innermost, so thread blocks that run together share a tile's
/// weights in the cache and add to different sums.
template <std::uint32_t Bits, std::uint32_t Frames>
__global__ __launch_bounds__(Frames* warp_lanes, 24 / Frames) void accumulate(const __grid_constant__ FusedWork work) {
  extern __shared__ uint4 dynamic_shared[];
  auto& shared = *reinterpret_cast<SharedTiles<Bits, Frames>*>(dynamic_shared);
  const std::uint32_t warp = warp_index();
  const std::uint32_t frame = blockIdx.x * Frames + warp;
  const std::uint32_t number = blockIdx.y + blockIdx.z * gridDim.y;
  if (number * TileLayout{Bits}.pixels() >= work.frames.pixels) return;

  TileState state = TileState::absent;
  if (load_tile<Bits>(work.frames, frame, number, shared.tiles[warp], shared.scratch[warp].matches)) {
    state = unpack_tile<Bits>(work, frame, number, shared.tiles[warp], shared.scratch[warp].flagged);
  } else {
    clear_tile(shared.tiles[warp]);
  }
  if (lane_index() == 0) shared.states[warp] = state;
  __syncthreads();

#pragma unroll 1
  for (std::uint32_t index = 0; index < work.matrix_count; ++index) {
#pragma unroll 1
    for (std::uint32_t stream = warp; stream < streams_per_tile; stream += Frames) {
      sum_stream(work, work.matrices[index], shared, number, stream);
    }
  }
}

template <std::uint32_t Bits, std::uint32_t Frames>
bool configure() {
  cudaFuncSetAttribute(accumulate<Bits, Frames>, cudaFuncAttributePreferredSharedMemoryCarveout,
                       cudaSharedmemCarveoutMaxShared);
  return cudaFuncSetAttribute(accumulate<Bits, Frames>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              sizeof(SharedTiles<Bits, Frames>)) == cudaSuccess;
}

template <std::uint32_t Bits, std::uint32_t Frames>
void launch(const FusedWork& work, cudaStream_t stream) {
  constexpr std::uint32_t tallest_grid = 65535;
  const std::uint32_t tiles = work.frames.tiles();
  const std::uint32_t layers = (tiles + tallest_grid - 1) / tallest_grid;
  const dim3 grid((work.frames.count + Frames - 1) / Frames, (tiles + layers - 1) / layers, layers);
  accumulate<Bits, Frames><<<grid, Frames * warp_lanes, sizeof(SharedTiles<Bits, Frames>), stream>>>(work);
}

template <std::uint32_t Frames>
void launch_for_type(const FusedWork& work, cudaStream_t stream) {
  if (work.frames.bits == 8) launch<8, Frames>(work, stream);
  if (work.frames.bits == 16) launch<16, Frames>(work, stream);
  if (work.frames.bits == 32) launch<32, Frames>(work, stream);
}

}  // namespace

bool configure_fused_kernels() {
  const bool room_for_eight = configure<8, 8>() && configure<16, 8>() && configure<32, 8>();
  // Too little room is no error; one that the smaller kernels meet is left for the caller's check.
  cudaGetLastError();
  return configure<8, 4>() && configure<16, 4>() && configure<32, 4>() && room_for_eight;
}

void accumulate_frames(const FusedWork& work, bool room_for_eight, cudaStream_t stream) {
  if (room_for_eight && work.frames.count > quad_frames) {
    launch_for_type<8>(work, stream);
  } else {
    launch_for_type<4>(work, stream);
  }
}

}  // namespace ringstream::gpu
