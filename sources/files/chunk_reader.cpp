#include "sources/files/chunk_reader.hpp"

#include "core/streaming_copy.hpp"
#include "core/thread_name.hpp"

namespace ringstream::files {
namespace {

constexpr std::size_t read_block_bytes = std::size_t{4} << 20U;
/// Each frame in waiting may keep a file open.
constexpr std::size_t read_block_frames = 32;

/// Raw pixels are read as their own type.
constexpr std::size_t aligned_chunk_bytes(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

/// The kernel's copy into memory that a card also reads is slower than one into a buffer that stays in the processor's
/// cache, followed by ours past the cache. That holds for frame files, which all cores read. HDF5's bitshuffled chunks
/// are read by fewer threads, and those have no time for a second copy.
FrameFormat read_for_a_card(const StoredFrame& image, std::span<std::byte> pinned, Buffer& cached) {
  if (pinned.size() > read_block_bytes || image.format.codec == Codec::bitshuffle_lz4) return image.read(pinned);
  if (cached.empty()) cached = Buffer::allocate(read_block_bytes);
  const std::span bytes = cached.bytes().first(pinned.size());
  const FrameFormat format = image.read(bytes);
  streaming_copy(bytes, pinned.data());
  return format;
}

}  // namespace

ChunkReader::ChunkReader(const FrameSeries& file, FrameRange range, std::vector<std::size_t> channels, Engine& engine,
                         std::size_t threads)
    : file_(file), channels_(std::move(channels)), engine_(engine), max_blocks_(2 * threads), remaining_(range) {
  closed_ = range.size() == 0;
  try {
    while (threads_.size() < std::min<std::uint64_t>(threads, range.size())) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    if (threads_.empty()) throw;
  }
}

ChunkReader::~ChunkReader() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  has_room_.notify_all();
}

std::vector<ReadFrame> ChunkReader::next() {
  std::unique_lock lock(mutex_);
  has_block_.wait(lock, [this] { return blocks_.empty() ? closed_ : blocks_.front().done; });
  if (blocks_.empty()) return {};
  Block block = std::move(blocks_.front());
  blocks_.pop_front();
  has_room_.notify_one();
  if (block.failure) std::rethrow_exception(block.failure);
  return std::move(block.frames);
}

void ChunkReader::work() {
  name_this_thread("read");
  Buffer cached;
  while (true) {
    std::unique_lock turn(turn_);
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [this] { return closed_ || blocks_.size() < max_blocks_; });
    if (closed_) return;
    Block& block = blocks_.emplace_back();
    lock.unlock();

    try {
      locate(block);
      if (remaining_.size() == 0) {
        const std::scoped_lock closing(mutex_);
        closed_ = true;
      }
      if (!block.best_in_order) turn.unlock();
      fill(block, cached);
    } catch (...) {
      block.failure = std::current_exception();
    }
    block.stored.clear();

    lock.lock();
    block.done = true;
    has_block_.notify_one();
  }
}

void ChunkReader::locate(Block& block) {
  while (remaining_.size() > 0 && block.bytes < read_block_bytes && block.frames.size() < read_block_frames) {
    ReadFrame& read = block.frames.emplace_back();
    std::vector<StoredFrame>& stored = block.stored.emplace_back();
    read.frame.info.number = remaining_.first++;
    try {
      for (const std::size_t channel : channels_) stored.push_back(file_.locate(read.frame.info.number, channel));
    } catch (const MissingFrame& missing) {
      read.missing = missing;
      stored.clear();
    }
    for (const StoredFrame& image : stored) {
      block.bytes += aligned_chunk_bytes(image.size);
      block.best_in_order |= image.best_in_order;
    }
  }
}

void ChunkReader::fill(Block& block, Buffer& cached) const {
  const Buffer storage = block.bytes == 0 ? Buffer() : engine_.allocate_input(block.bytes);
  std::size_t used = 0;
  for (std::size_t index = 0; index < block.frames.size(); ++index) {
    auto& [frame, missing] = block.frames[index];
    try {
      for (const StoredFrame& image : block.stored[index]) {
        const auto chunk = storage.bytes().subspan(used, image.size);
        used += aligned_chunk_bytes(image.size);
        const FrameFormat format =
            engine_.memory() == Memory::device ? read_for_a_card(image, chunk, cached) : image.read(chunk);
        frame.channels.push_back({.channel = file_.header()->channels[channels_[frame.channels.size()]].name,
                                  .format = format,
                                  .chunk = chunk});
      }
      frame.storage = storage;
    } catch (const MissingFrame& unread) {
      missing = unread;
    }
  }
}

}  // namespace ringstream::files
