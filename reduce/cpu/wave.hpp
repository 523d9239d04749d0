#pragma once

#include <deque>
#include <span>

#include "reduce/cpu/frame_reader.hpp"
#include "reduce/cpu/resources.hpp"

namespace ringstream::cpu {

/// The frames of a batch that are worked on at one time.
class Wave {
 public:
  explicit Wave(Resources& resources) : resources_(resources) {}

  /// How many frames give every thread work, within a bound on memory. `extra_bytes` are needed for each frame.
  [[nodiscard]] std::size_t useful_size(const FrameFormat& format, std::size_t extra_bytes) const;

  /// Frames are decoded now if `dense`, or if their blocks cross tiles; otherwise when a tile is asked for.
  void open(const FrameFormat& format, std::span<const Bytes> chunks, bool dense);
  /// Decodes the frames one after the other into `output`.
  void decode_into(const FrameFormat& format, std::span<const Bytes> chunks, std::byte* output);

  [[nodiscard]] std::size_t size() const { return size_; }
  /// Final once every tile has been asked for.
  [[nodiscard]] ChunkFault fault(std::size_t frame) const { return frames_[frame].reader.fault(); }
  [[nodiscard]] const std::byte* dense(std::size_t frame) const { return frames_[frame].dense; }

  /// A whole tile, of which what lies beyond the frame is undefined; null if the frame has a fault. It may be placed in
  /// `scratch`. Thread-safe.
  const std::byte* tile(std::size_t frame, std::size_t number, std::byte* scratch);

 private:
  struct Frame {
    FrameReader reader;
    Buffer storage;
    std::byte* dense = nullptr;
  };

  void start(const FrameFormat& format, std::size_t size);
  void decode_dense_frames();

  Resources& resources_;
  std::deque<Frame> frames_;
  std::size_t size_ = 0;
  std::size_t frame_bytes_ = 0;
  std::size_t tile_bytes_ = 0;
};

}  // namespace ringstream::cpu
