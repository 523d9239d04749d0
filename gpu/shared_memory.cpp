#include "gpu/kernels/shared_memory.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/errors.hpp"
#include "gpu/runtime.hpp"
#include "protocol/text.hpp"

namespace ringstream::gpu {
namespace {

std::size_t attribute_of_card(cudaDeviceAttr attribute) {
  int ordinal = 0;
  int value = 0;
  check(cudaGetDevice(&ordinal), "reading its properties");
  check(cudaDeviceGetAttribute(&value, attribute, ordinal), "reading its properties");
  return static_cast<std::size_t>(value);
}

}  // namespace

std::size_t shared_memory_per_block() {
  const std::size_t own = attribute_of_card(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets the environment.
  const char* const cap = std::getenv("RINGSTREAM_SHARED_MEMORY_KB");
  if (cap == nullptr || *cap == '\0') return own;
  const std::size_t kilobytes = text_as_number<std::uint16_t>(cap).value_or(0);
  if (kilobytes < 48) throw DeviceError("RINGSTREAM_SHARED_MEMORY_KB is '{}'; expected a number from 48 up", cap);
  return std::min(own, kilobytes << 10U);
}

bool allow_shared_memory(const void* kernel, std::size_t dynamic_bytes) {
  cudaFuncAttributes attributes{};
  // The caller's check names the card that has no such kernel.
  if (cudaFuncGetAttributes(&attributes, kernel) != cudaSuccess) return false;
  const std::size_t limit = shared_memory_per_block();
  if (attributes.sharedSizeBytes + dynamic_bytes > limit) return false;
  // Rounded down, since the driver rounds up to a size that the multiprocessor has.
  const std::size_t percent = 100 * limit / attribute_of_card(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, static_cast<int>(percent));
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(dynamic_bytes)) ==
         cudaSuccess;
}

}  // namespace ringstream::gpu
