#pragma once

#include <functional>
#include <vector>

#include "gpu/chunk_uploader.hpp"
#include "gpu/kernels/chunk_index.hpp"

namespace ringstream::gpu {

/// Presents a batch to the kernels, a pass of frames at a time, and finds its faults.
///
/// The card decodes LZ4, bitshuffled or not, and byte offsets, and is strict. Everything else, and every chunk that it
/// declines, is decoded on the host and goes over as plain pixels. So both engines give the same verdict on any chunk.
class FrameFeeder {
 public:
  /// Queues the work on `frames`, the first of which is the batch's frame `first`. A frame may come a second time.
  using Consume = std::function<void(const DeviceFrames& frames, std::size_t first)>;

  FrameFeeder(Device& device, const Stream& stream);

  /// Returns when the work is complete.
  std::vector<ChunkFault> feed(const Batch& batch, std::size_t frames_per_pass, const Consume& consume);

 private:
  struct Pass {
    const Batch& batch;
    std::size_t first;
    std::span<const Bytes> chunks;
    std::span<ChunkFault> faults;
    const Consume& consume;
    std::size_t most_frames;

    [[nodiscard]] Pass part(std::size_t offset, std::size_t count) const {
      return {batch,   first + offset, chunks.subspan(offset, count), faults.subspan(offset, count),
              consume, most_frames};
    }
  };

  /// Takes as many frames of `rest` as fit one pass, on the card if it decodes blocks of that size. Returns how many.
  std::size_t decode_some(const Pass& rest, std::uint32_t stated_bytes, bool may_retry);
  /// Returns `DeviceFrames::declined`.
  std::span<const std::uint32_t> decode_on_card(const Pass& pass, const Blocking& blocking);
  void decode_on_host(const Pass& pass);
  void feed_plain(const Pass& pass, std::span<const Bytes> pixels, Memory memory);
  /// Uploads `usable_`, in which an empty chunk is declined from the start.
  DeviceFrames upload(const FrameFormat& format, Memory memory, const Blocking& blocking = {});

  Device& device_;
  const Stream& stream_;
  ChunkUploader uploader_;
  std::vector<Bytes> usable_;
  /// What the last chunks stated. The headers of chunks on the card are not seen here, so this is tried first.
  std::uint32_t likely_block_bytes_ = tile_bytes;
  Workspace host_table_;
  Workspace card_table_;
  Workspace block_starts_;
  Workspace sequence_counts_;
  Workspace sequences_;
  Workspace offset_windows_;
  Workspace expanded_;
  Workspace declined_;
};

}  // namespace ringstream::gpu
