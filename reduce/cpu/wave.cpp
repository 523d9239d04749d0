#include "reduce/cpu/wave.hpp"

namespace ringstream::cpu {

std::size_t Wave::useful_size(const FrameFormat& format, std::size_t extra_bytes) const {
  constexpr std::size_t memory_bound = std::size_t{640} << 20U;
  const std::size_t threads = resources_.threads.threads();
  const std::size_t stripes = Stripes(format.shape.pixels(), threads).count();
  const std::size_t groups = threads == 1 ? 1 : divide_up(8 * threads, stripes);
  const std::size_t affordable = memory_bound / (format.frame_bytes() + extra_bytes);
  return affordable < lanes ? std::max<std::size_t>(affordable, 1) : std::min(groups, affordable / lanes) * lanes;
}

void Wave::start(const FrameFormat& format, std::size_t size) {
  size_ = size;
  frame_bytes_ = format.frame_bytes();
  tile_bytes_ = tile_pixels * size_of(format.type);
  while (frames_.size() < size) frames_.emplace_back();
  for (Frame& frame : frames_) {
    frame.storage = {};
    frame.dense = nullptr;
  }
}

void Wave::open(const FrameFormat& format, std::span<const Bytes> chunks, bool dense) {
  start(format, chunks.size());
  resources_.threads.for_each(size_, [&](std::size_t index) {
    Frame& frame = frames_[index];
    frame.reader.open(format, chunks[index]);
    if (frame.reader.sound() && (dense || !frame.reader.splits_every(tile_bytes_))) {
      frame.storage = resources_.buffers.allocate(divide_up(frame_bytes_, tile_bytes_) * tile_bytes_);
      frame.dense = frame.storage.data();
    }
  });
  decode_dense_frames();
}

void Wave::decode_into(const FrameFormat& format, std::span<const Bytes> chunks, std::byte* output) {
  start(format, chunks.size());
  resources_.threads.for_each(size_, [&](std::size_t index) {
    frames_[index].reader.open(format, chunks[index]);
    frames_[index].dense = output + index * frame_bytes_;
  });
  decode_dense_frames();
}

void Wave::decode_dense_frames() {
  if (std::none_of(frames_.begin(), frames_.end(), [](const Frame& frame) { return frame.dense != nullptr; })) return;
  constexpr std::size_t part_bytes = std::size_t{128} << 10U;
  const std::size_t parts = divide_up(frame_bytes_, part_bytes);
  resources_.threads.for_each(size_ * parts, [&](std::size_t task) {
    Frame& frame = frames_[task / parts];
    const std::size_t begin = task % parts * part_bytes;
    if (frame.dense != nullptr) frame.reader.decode(begin, begin + part_bytes, frame.dense + begin);
  });
}

const std::byte* Wave::tile(std::size_t frame, std::size_t number, std::byte* scratch) {
  Frame& source = frames_[frame];
  const std::size_t begin = number * tile_bytes_;
  if (source.dense == nullptr) source.reader.decode(begin, begin + tile_bytes_, scratch);
  if (!source.reader.sound()) return nullptr;
  return source.dense == nullptr ? scratch : source.dense + begin;
}

}  // namespace ringstream::cpu
