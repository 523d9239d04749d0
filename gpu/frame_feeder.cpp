#include "gpu/frame_feeder.hpp"

#include <algorithm>
#include <optional>

#include "gpu/kernels/byte_offset.hpp"
#include "gpu/plain_view.hpp"

namespace ringstream::gpu {
namespace {

constexpr std::size_t most_bytes_per_pass = std::size_t{512} << 20U;
constexpr std::size_t most_host_decoded_bytes = std::size_t{128} << 20U;

/// Bounds the index where blocks are tiny. The host's decoder takes no more in one frame.
constexpr std::size_t most_blocks_per_pass = std::size_t{1} << 22U;

/// Only saves a wasted trip: the card checks every header itself.
std::optional<std::uint32_t> stated_block_bytes(const Batch& batch, Bytes chunk) {
  if (batch.memory == Memory::device || chunk.size() < chunk_header_bytes) return std::nullopt;
  std::uint32_t stated = 0;
  for (const std::byte byte : chunk.subspan(8, 4)) stated = stated << 8U | std::to_integer<unsigned>(byte);
  return stated == 0 ? tile_bytes : stated;
}

/// Nothing if the card does not decode such chunks.
std::optional<Blocking> blocking_on_card(const Device& device, const FrameFormat& format, std::uint32_t stated_bytes) {
  if (size_of(format.type) > 4 || format.codec == Codec::bitshuffle_zstd) return std::nullopt;
  if (format.codec == Codec::byte_offset) return Blocking{};
  Blocking blocking{.framing = Framing::hdf5,
                    .stated_bytes = stated_bytes,
                    .covered_bytes = static_cast<std::uint32_t>(format.frame_bytes())};
  if (format.codec == Codec::lz4_block) {
    blocking.framing = Framing::bare;
    blocking.stated_bytes = blocking.covered_bytes;
  } else if (format.codec == Codec::bitshuffle_lz4) {
    const auto unit = static_cast<std::uint32_t>(8 * size_of(format.type));
    if (stated_bytes % unit != 0) return std::nullopt;
    blocking.framing = Framing::bitshuffle;
    blocking.covered_bytes -= blocking.covered_bytes % unit;
  }
  blocking.block_bytes = std::min(blocking.stated_bytes, blocking.covered_bytes);
  blocking.count = blocking.covered_bytes == 0 ? 0 : (blocking.covered_bytes - 1) / blocking.block_bytes + 1;
  // The card could not tell a block size of 1 from damage.
  const bool fits = stated_bytes > 1 && blocking.count <= most_blocks_per_pass;
  return fits && (blocking.suits_a_warp() || device.room_for_large_blocks) ? std::optional(blocking) : std::nullopt;
}

/// A frame in one LZ4 block has one multiprocessor to itself, so a whole batch of them should be under way at once.
std::size_t expanded_frames_per_pass(const FrameFormat& format) {
  return (format.codec == Codec::byte_offset ? 1 : 2) * dense_frames_per_pass(format);
}

std::size_t frames_in_pass(std::span<const Bytes> chunks, std::size_t most_frames) {
  std::size_t count = 1;
  std::size_t bytes = chunks.front().size();
  for (; count < std::min(chunks.size(), most_frames); ++count) {
    bytes += chunks[count].size();
    if (bytes > most_bytes_per_pass) break;
  }
  return count;
}

}  // namespace

FrameFeeder::FrameFeeder(Device& device, const Stream& stream)
    : device_(device),
      stream_(stream),
      uploader_(device, stream),
      host_table_(device.ordinal, Memory::host),
      card_table_(device.ordinal, Memory::device),
      block_starts_(device.ordinal, Memory::device),
      sequence_counts_(device.ordinal, Memory::device),
      sequences_(device.ordinal, Memory::device),
      offset_windows_(device.ordinal, Memory::device),
      expanded_(device.ordinal, Memory::device),
      declined_(device.ordinal, Memory::host) {}

std::vector<ChunkFault> FrameFeeder::feed(const Batch& batch, std::size_t frames_per_pass, const Consume& consume) {
  std::vector<ChunkFault> faults(batch.chunks.size(), ChunkFault::none);
  const Pass whole{batch, 0, batch.chunks, faults, consume, frames_per_pass};
  for (std::size_t first = 0, count = 0; first < faults.size(); first += count) {
    const Pass rest = whole.part(first, faults.size() - first);
    if (batch.format.codec == Codec::raw) {
      count = frames_in_pass(rest.chunks, frames_per_pass);
      feed_plain(rest.part(0, count), rest.chunks.first(count), batch.memory);
    } else if (batch.format.codec == Codec::bitshuffle_lz4 || batch.format.codec == Codec::lz4_hdf5) {
      if (!blocking_on_card(device_, batch.format, likely_block_bytes_)) likely_block_bytes_ = tile_bytes;
      count = decode_some(rest, stated_block_bytes(batch, rest.chunks.front()).value_or(likely_block_bytes_), true);
    } else {
      count = decode_some(rest, tile_bytes, false);
    }
  }
  return faults;
}

// NOLINTNEXTLINE(misc-no-recursion): a second try makes no third.
std::size_t FrameFeeder::decode_some(const Pass& rest, std::uint32_t stated_bytes, bool may_retry) {
  const FrameFormat& format = rest.batch.format;
  const std::optional<Blocking> blocking = blocking_on_card(device_, format, stated_bytes);
  if (!blocking) {
    const std::size_t count = frames_in_pass(
        rest.chunks,
        std::clamp<std::size_t>(most_host_decoded_bytes / (format.frame_bytes() + 1), 1, rest.most_frames));
    decode_on_host(rest.part(0, count));
    return count;
  }
  std::size_t most_frames = std::min(rest.most_frames, most_blocks_per_pass / std::max(blocking->count, 1U));
  if (format.codec != Codec::bitshuffle_lz4 || !blocking->blocks_are_tiles()) {
    most_frames = std::min(most_frames, expanded_frames_per_pass(format));
  }
  const Pass pass = rest.part(0, frames_in_pass(rest.chunks, most_frames));
  const std::span verdicts = decode_on_card(pass, *blocking);
  if (verdicts.back() == 0) likely_block_bytes_ = stated_bytes;
  if (std::ranges::max(verdicts) == 0) return pass.chunks.size();

  const std::vector declined(verdicts.begin(), verdicts.end());
  for (std::size_t first = 0, count = 0; first < declined.size(); first += count) {
    count = 1;
    if (declined[first] > 1 && may_retry) {
      while (first + count < declined.size() && declined[first + count] == declined[first]) ++count;
      count = decode_some(pass.part(first, count), declined[first], false);
    } else if (declined[first] != 0) {
      decode_on_host(pass.part(first, 1));
    }
  }
  return declined.size();
}

std::span<const std::uint32_t> FrameFeeder::decode_on_card(const Pass& pass, const Blocking& blocking) {
  const FrameFormat& format = pass.batch.format;
  // No encoder makes more, and it keeps offsets within 32 bits.
  const std::size_t longest_chunk = 2 * format.frame_bytes() + tile_bytes;
  usable_.clear();
  for (const Bytes chunk : pass.chunks) usable_.push_back(chunk.size() <= longest_chunk ? chunk : Bytes());
  DeviceFrames frames = upload(format, pass.batch.memory, blocking);
  const auto room_to_expand = [&] { return expanded_.array<std::uint8_t>(frames.count * format.frame_bytes()).data(); };
  if (format.codec == Codec::byte_offset) {
    std::uint8_t* const pixels = room_to_expand();
    const std::size_t longest = std::ranges::max(usable_, {}, &Bytes::size).size();
    const std::size_t windows = (longest + offset_window_bytes - 1) / offset_window_bytes;
    expand_byte_offsets(frames, offset_windows_.array<OffsetWindow>(frames.count * windows), pixels, stream_.get());
    frames.packed = pixels;
  } else {
    if (blocking.framing != Framing::bare) find_blocks(frames, stream_.get());
    if (blocking.suits_a_warp()) find_sequences(frames, stream_.get());
    if (!blocking.blocks_are_tiles()) {
      std::uint8_t* const expanded = room_to_expand();
      expand_blocks(frames, expanded, stream_.get());
      frames.packed = expanded;
    }
  }
  pass.consume(frames, pass.first);

  const std::span declined = declined_.array<std::uint32_t>(frames.count);
  stream_.copy(declined.data(), frames.declined, declined.size_bytes());
  stream_.finish();
  return declined;
}

void FrameFeeder::decode_on_host(const Pass& pass) {
  std::vector<Bytes> chunks(pass.chunks.begin(), pass.chunks.end());
  std::vector<Buffer> fetched;
  if (pass.batch.memory == Memory::device) {
    for (Bytes& chunk : chunks) {
      stream_.copy(fetched.emplace_back(Buffer::allocate(chunk.size())).data(), chunk.data(), chunk.size());
      chunk = fetched.back().bytes();
    }
    stream_.finish();
  }

  const std::size_t frame_bytes = pass.batch.format.frame_bytes();
  const Buffer decoded = device_.pinned_pool->allocate(chunks.size() * frame_bytes);
  device_.host_threads.for_each(chunks.size(), [&](std::size_t index) {
    const std::span pixels = decoded.bytes().subspan(index * frame_bytes, frame_bytes);
    pass.faults[index] = decode_chunk(pass.batch.format, chunks[index], pixels);
    chunks[index] = pixels;
  });
  feed_plain(pass, chunks, Memory::host);
}

void FrameFeeder::feed_plain(const Pass& pass, std::span<const Bytes> pixels, Memory memory) {
  const std::size_t frame_bytes = pass.batch.format.frame_bytes();
  usable_.clear();
  for (std::size_t index = 0; index < pixels.size(); ++index) {
    if (pixels[index].size() != frame_bytes) {
      pass.faults[index] = pixels[index].size() < frame_bytes ? ChunkFault::truncated : ChunkFault::wrong_size;
    }
    usable_.push_back(pass.faults[index] == ChunkFault::none ? pixels[index] : Bytes());
  }
  if (std::ranges::find(pass.faults, ChunkFault::none) == pass.faults.end()) return;
  pass.consume(upload({pass.batch.format.shape, pass.batch.format.type, Codec::raw}, memory), pass.first);
  stream_.finish();
}

DeviceFrames FrameFeeder::upload(const FrameFormat& format, Memory memory, const Blocking& blocking) {
  const std::size_t count = usable_.size();
  const std::span addresses = uploader_.upload(usable_, memory, format.codec == Codec::raw ? size_of(format.type) : 1);
  DeviceFrames frames{.count = static_cast<std::uint32_t>(count),
                      .pixels = static_cast<std::uint32_t>(format.shape.pixels()),
                      .bits = static_cast<std::uint32_t>(8 * size_of(format.type)),
                      .compressed = format.codec == Codec::bitshuffle_lz4,
                      .blocking = blocking};

  // The chunks' descriptions and their flags travel in one copy.
  const std::size_t chunks_bytes = count * sizeof(DeviceChunk);
  const Buffer table = host_table_.reserve(chunks_bytes + count * sizeof(std::uint32_t));
  const std::span declined = table.slice(chunks_bytes, table.size() - chunks_bytes).as<std::uint32_t>();
  std::uint64_t sequences = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const auto size = static_cast<std::uint32_t>(usable_[index].size());
    table.as<DeviceChunk>()[index] = {reinterpret_cast<const std::uint8_t*>(addresses[index]), sequences, size};
    declined[index] = size == 0 ? 1 : 0;
    if (blocking.suits_a_warp()) sequences += sequence_slot(size, blocking.count);
  }
  std::byte* const on_card = card_table_.reserve(table.size()).data();
  stream_.copy(on_card, table.data(), table.size());
  frames.chunks = reinterpret_cast<const DeviceChunk*>(on_card);
  frames.declined = reinterpret_cast<std::uint32_t*>(on_card + chunks_bytes);
  if (frames.compressed || blocking.count != 0) {
    frames.block_starts = block_starts_.array<std::uint32_t>(count * (blocking.count + 1)).data();
    frames.sequence_counts = sequence_counts_.array<std::uint16_t>(count * blocking.count).data();
    frames.sequences = sequences_.array<std::uint32_t>(sequences).data();
  }
  return frames;
}

}  // namespace ringstream::gpu
