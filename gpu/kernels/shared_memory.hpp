#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace ringstream::gpu {

/// The most that one thread block can have on the current device. `RINGSTREAM_SHARED_MEMORY_KB` lowers it, so that one
/// card can be tested as another. Throws `DeviceError` if that is no number.
std::size_t shared_memory_per_block();

/// Lets a kernel take `dynamic_bytes` on the current device, and loads it. Returns false if the card has no room for
/// that. Every kernel that needs more than 48 kB asks here.
bool allow_shared_memory(const void* kernel, std::size_t dynamic_bytes);

template <typename... Parameters>
bool allow_shared_memory(void (*kernel)(Parameters...), std::size_t dynamic_bytes) {
  return allow_shared_memory(reinterpret_cast<const void*>(kernel), dynamic_bytes);
}

}  // namespace ringstream::gpu
