#pragma once

#include <atomic>
#include <vector>

#include "protocol/chunk.hpp"

namespace ringstream::cpu {

/// Decodes one chunk in parts, on any number of threads.
class FrameReader {
 public:
  /// Finds the blocks. The chunk must stay alive.
  void open(const FrameFormat& format, Bytes chunk);

  /// Final once every part has been decoded.
  [[nodiscard]] ChunkFault fault() const { return fault_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool sound() const { return fault() == ChunkFault::none; }

  /// Whether no compressed block crosses a multiple of `bytes`.
  [[nodiscard]] bool splits_every(std::size_t bytes) const;

  /// Writes the frame's bytes from `begin` up to `end`. A compressed block that crosses the end of a part is written
  /// whole by the part in which it starts.
  void decode(std::size_t begin, std::size_t end, std::byte* output);

 private:
  std::vector<ChunkBlock> blocks_;
  std::size_t element_bytes_ = 1;
  std::atomic<ChunkFault> fault_ = ChunkFault::none;
};

}  // namespace ringstream::cpu
