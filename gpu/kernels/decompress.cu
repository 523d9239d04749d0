#include "gpu/kernels/fused.hpp"
#include "gpu/kernels/load_tile.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t tiles_per_block = 4;

/// One warp for each tile of each frame.
template <std::uint32_t Bits>
__global__ __launch_bounds__(tiles_per_block* warp_lanes, 6) void decompress(const DeviceFrames frames,
                                                                             Unsigned<Bits>* pixels) {
  constexpr TileLayout layout{Bits};
  __shared__ alignas(16) std::uint8_t tiles[tiles_per_block][tile_bytes];
  const std::uint32_t warp = warp_index();
  const std::uint32_t number = blockIdx.x * tiles_per_block + warp;
  const std::uint32_t first_pixel = number * layout.pixels();
  std::uint8_t* tile = tiles[warp];
  if (first_pixel >= frames.pixels || !load_tile<Bits>(frames, blockIdx.y, number, tile)) return;

#pragma unroll 1
  for (std::uint32_t index = lane_index(); index < layout.columns(); index += warp_lanes) {
    Column<Bits>(tile, index).store_as_pixels(tile, index);
  }
  __syncwarp();

  Unsigned<Bits>* target = pixels + std::size_t{blockIdx.y} * frames.pixels + first_pixel;
  const std::uint32_t count = min(layout.pixels(), frames.pixels - first_pixel);
#pragma unroll 8
  for (std::uint32_t pixel = lane_index(); pixel < count; pixel += warp_lanes) {
    target[pixel] = pixel_at<Bits>(tile, layout.address_of(pixel));
  }
}

__global__ void copy_plain(const DeviceFrames frames, std::uint8_t* pixels) {
  if (frames.declined[blockIdx.y] != 0) return;
  const std::uint32_t bytes = frames.pixels * (frames.bits / 8);
  const std::uint8_t* source = frames.plain_frame(blockIdx.y);
#pragma unroll 8
  for (std::uint32_t byte = blockIdx.x * blockDim.x + threadIdx.x; byte < bytes; byte += gridDim.x * blockDim.x) {
    pixels[std::size_t{blockIdx.y} * bytes + byte] = __ldg(source + byte);
  }
}

template <std::uint32_t Bits>
void launch(const DeviceFrames& frames, void* pixels, cudaStream_t stream) {
  const dim3 grid((frames.tiles() + tiles_per_block - 1) / tiles_per_block, frames.count);
  decompress<Bits><<<grid, tiles_per_block * warp_lanes, 0, stream>>>(frames, static_cast<Unsigned<Bits>*>(pixels));
}

}  // namespace

void decompress_frames(const DeviceFrames& frames, void* pixels, cudaStream_t stream) {
  if (!frames.compressed) {
    copy_plain<<<dim3(64, frames.count), 256, 0, stream>>>(frames, static_cast<std::uint8_t*>(pixels));
    return;
  }
  if (frames.bits == 8) launch<8>(frames, pixels, stream);
  if (frames.bits == 16) launch<16>(frames, pixels, stream);
  if (frames.bits == 32) launch<32>(frames, pixels, stream);
}

}  // namespace ringstream::gpu
