#pragma once

#include <cuda_runtime.h>

namespace ringstream::gpu {

/// For the short kernels around the fused one. They mostly wait for memory, and would otherwise queue behind another
/// worker's whole grid and then have the card to themselves.
template <typename... Parameters, typename... Arguments>
void launch_ahead(void (*kernel)(Parameters...), dim3 grid, dim3 block, cudaStream_t stream,
                  const Arguments&... arguments) {
  cudaLaunchAttribute priority{.id = cudaLaunchAttributePriority};
  priority.val.priority = -1;
  const cudaLaunchConfig_t config{
      .gridDim = grid, .blockDim = block, .stream = stream, .attrs = &priority, .numAttrs = 1};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace ringstream::gpu
