#pragma once

#include <memory>

#include "core/buffer.hpp"

namespace ringstream::cpu {

/// Reuses large buffers, since faulting in fresh pages costs more than filling them. Thread-safe. Buffers may outlive
/// the pool.
class BufferPool {
 public:
  BufferPool();

  /// Uninitialised, and aligned to 256 bytes, as array libraries need in order to borrow it.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace ringstream::cpu
