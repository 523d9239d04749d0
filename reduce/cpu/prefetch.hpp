#pragma once

namespace ringstream::cpu {

/// Starts to bring memory into the second cache.
inline void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
  // GCC drops a function that only prefetches, as having no effect.
  asm volatile("");
}

}  // namespace ringstream::cpu
