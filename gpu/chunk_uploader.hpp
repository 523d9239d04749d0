#pragma once

#include <array>
#include <vector>

#include "gpu/device.hpp"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {

/// Queues the copies that bring chunks to the card.
///
/// Chunks in the engine's pinned memory go directly, neighbours in one copy. The others are staged through a small
/// ring of pinned pieces, so that one piece crosses the bus while the next is filled.
class ChunkUploader {
 public:
  ChunkUploader(Device& device, const Stream& stream);

  /// Returns each chunk's address on the card, a multiple of `alignment`. Valid until the next call.
  std::span<const std::byte* const> upload(std::span<const Bytes> chunks, Memory memory, std::size_t alignment);

 private:
  static constexpr std::size_t piece_bytes = std::size_t{2} << 20U;
  static constexpr std::size_t pieces = 4;

  /// Bytes that keep their distances from each other on the card.
  struct Transfer {
    Bytes source;
    std::size_t offset;
    bool staged;
  };

  std::size_t place(Bytes chunk, Memory memory, std::size_t alignment);
  void stage(Bytes source, std::byte* target);
  void send_piece();

  Device& device_;
  const Stream& stream_;
  Workspace on_card_;
  std::vector<Transfer> transfers_;
  std::vector<std::size_t> by_address_;
  std::vector<std::size_t> offsets_;
  std::vector<const std::byte*> addresses_;
  Bytes last_block_;

  Buffer ring_;
  std::array<Event, pieces> piece_sent_;
  std::size_t piece_ = 0;
  std::size_t piece_filled_ = 0;
  std::byte* piece_target_ = nullptr;
};

}  // namespace ringstream::gpu
