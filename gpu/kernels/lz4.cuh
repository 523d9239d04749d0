#pragma once

// Decodes one LZ4 block into shared memory with one warp, 32 sequences at a time.
//
// Bit planes are mostly zero, and so are most of their matches. So the output starts as zeros, and only gains bits:
// each lane copies its own short match again and again until no lane finds a new bit. A byte that is read too early is
// zero and does no harm, and a match of zeros is done at once. What is too long for a lane, the whole warp copies.

#include "gpu/kernels/chunk_index.hpp"
#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu::lz4 {

/// A block whose sequences `find_sequences` has listed and checked, all but their offsets.
struct Block {
  const std::uint8_t* bytes;
  std::uint32_t length;
  const std::uint32_t* sequences;
  std::uint32_t count;

  /// The first 4 kB of each, which is mostly all.
  __device__ void prefetch_all() const {
    if (128 * lane_index() < length) prefetch(bytes + 128 * lane_index());
    if (32 * lane_index() < count) prefetch(sequences + 32 * lane_index());
  }

  __device__ std::uint32_t lengths_of(std::uint32_t index) const {
    return index < count ? __ldg(sequences + index) : 0;
  }
};

/// Safe for a declined frame, of which it gives nothing of use.
__device__ inline Block block_of(const DeviceFrames& frames, std::uint32_t frame, std::uint32_t number) {
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t start = __ldg(frames.starts_of(frame) + number);
  return {.bytes = chunk.bytes + start + 4,
          .length = __ldg(frames.starts_of(frame) + number + 1) - start - 4,
          .sequences = frames.sequences + chunk.first_sequence + sequence_slot(start, number),
          .count = __ldg(frames.sequence_counts + std::size_t{frame} * frames.blocking.count + number)};
}

inline constexpr std::uint32_t lane_words = 4;

/// Whether these bytes of the output lie within the words that a lane can write.
__device__ inline bool fits_a_lane(std::uint32_t to, std::uint32_t length) { return to % 4 + length <= 4 * lane_words; }

/// Some bytes of the output that fit a lane, as masks on their words.
class Patch {
 public:
  /// The source's words, one more than the output's since they are not aligned alike.
  using Source = std::uint32_t[lane_words + 1];

  __device__ Patch(std::uint8_t* tile, std::uint32_t to, std::uint32_t length)
      : words_(reinterpret_cast<std::uint32_t*>(tile) + to / 4), end_(length == 0 ? 0 : to % 4 + length) {
#pragma unroll
    for (int word = 0; word < lane_words; ++word) {
      missing_[word] = __funnelshift_lc(~0U, 0, max(8 * static_cast<int>(end_) - 32 * word, 0));
    }
    missing_[0] &= ~0U << (to % 4 * 8);
  }

  /// Those that it needs reach up to six bytes before the source's, and up to seven beyond.
  __device__ bool needs_source(std::uint32_t word) const { return end_ > 4 * (max(word, 1U) - 1); }

  /// Returns whether the source has bits that the output lacks. Its first word starts `shift` bytes, modulo 4, early.
  __device__ bool compare(const Source& source, std::uint32_t shift) {
    std::uint32_t any = 0;
#pragma unroll
    for (std::uint32_t word = 0; word < lane_words; ++word) {
      any |= fresh_[word] = __funnelshift_r(source[word], source[word + 1], 8 * shift) & missing_[word];
    }
    return any != 0;
  }

  /// Adds those bits. Neighbouring lanes share words. A patch starts at least 12 bytes before the output's end.
  __device__ void write() {
#pragma unroll
    for (std::uint32_t word = 0; word < lane_words; ++word) {
      if (word < 3 || fresh_[word] != 0) atomicOr(words_ + word, fresh_[word]);
      missing_[word] ^= fresh_[word];
    }
  }

 private:
  std::uint32_t* words_;
  std::uint32_t end_;
  std::uint32_t missing_[lane_words];
  std::uint32_t fresh_[lane_words];
};

/// The whole warp copies a run of literals. It never reads beyond the run's end; the up to three bytes that it reads
/// before it are the chunk's own.
__device__ inline void copy_long_literals(const std::uint8_t* from, std::uint8_t* tile, std::uint32_t to,
                                          std::uint32_t length) {
  const std::uint32_t lane = lane_index();
  if (length <= warp_lanes) {
    if (lane < length) tile[to + lane] = __ldg(from + lane);
    return;
  }
  const std::uint32_t head = -to % 4;
  const std::uint32_t words = (length - head - 4) / 4;
  const std::uint32_t edge = lane < head ? lane : lane + 4 * words;
  const std::uint8_t edge_byte = edge < length ? __ldg(from + edge) : 0;

  const std::uint32_t misalignment = reinterpret_cast<std::uintptr_t>(from + head) % 4;
  const auto* source = reinterpret_cast<const std::uint32_t*>(from + head - misalignment) + lane;
  auto* target = reinterpret_cast<std::uint32_t*>(tile + to + head) + lane;
  constexpr int in_flight = 4;
  constexpr int stride = in_flight * warp_lanes;
#pragma unroll 1
  for (int left = words - lane; left > 0; left -= stride, source += stride, target += stride) {
    std::uint32_t low[in_flight];
    std::uint32_t high[in_flight];
#pragma unroll
    for (int turn = 0; turn < in_flight; ++turn) {
      if (turn * static_cast<int>(warp_lanes) >= left) continue;
      low[turn] = __ldg(source + turn * warp_lanes);
      high[turn] = __ldg(source + turn * warp_lanes + 1);
    }
#pragma unroll
    for (int turn = 0; turn < in_flight; ++turn) {
      if (turn * static_cast<int>(warp_lanes) >= left) continue;
      target[turn * warp_lanes] = __funnelshift_r(low[turn], high[turn], 8 * misalignment);
    }
  }
  if (edge < length) tile[to + edge] = edge_byte;
}

/// A lane reads whole words. Eight bytes of the block follow any literals but the last, which are left to the warp.
__device__ inline void copy_literals(const std::uint8_t* block, std::uint32_t from, std::uint8_t* tile,
                                     std::uint32_t to, std::uint32_t length, bool last) {
  const bool own = fits_a_lane(to, length) && !last;
  Patch patch(tile, to, own ? length : 0);
  const std::uint8_t* const first = block + from - to % 4;
  const std::uint32_t shift = reinterpret_cast<std::uintptr_t>(first) % 4;
  Patch::Source source = {};
#pragma unroll
  for (std::uint32_t word = 0; word <= lane_words; ++word) {
    if (patch.needs_source(word)) source[word] = __ldg(reinterpret_cast<const std::uint32_t*>(first - shift) + word);
  }
  for (std::uint32_t pending = __ballot_sync(all_lanes, !own && length != 0); pending != 0;) {
    const int owner = 31 - __clz(pending);
    pending ^= 1U << owner;
    copy_long_literals(block + __shfl_sync(all_lanes, from, owner), tile, __shfl_sync(all_lanes, to, owner),
                       __shfl_sync(all_lanes, length, owner));
  }
  __syncwarp();
  if (patch.compare(source, shift)) patch.write();
  __syncwarp();
}

/// A match repeats the `offset` bytes before it, so its byte i is their byte i mod offset. That makes its
/// bytes independent of each other even where it overlaps itself.
struct Match {
  std::uint32_t to;
  std::uint32_t length;
  std::uint32_t offset;
  /// A little more than 2^31 / offset: exact for every index within a block.
  std::uint32_t reciprocal;

  __device__ std::uint32_t source_of(std::uint32_t index) const {
    return to - offset + index - offset * __umulhi(2 * index, reciprocal);
  }
};

__device__ inline uint4 load_unaligned(const std::uint8_t* tile, std::uint32_t from) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(tile) + from / 4;
  const std::uint32_t shift = 8 * from;
  return make_uint4(__funnelshift_r(words[0], words[1], shift), __funnelshift_r(words[1], words[2], shift),
                    __funnelshift_r(words[2], words[3], shift), __funnelshift_r(words[3], words[4], shift));
}

/// Most of a block's bytes are in a few long matches, the high planes, so these go 16 bytes a lane. A head of 17 to 32
/// bytes comes first: with it in place, 16 bytes can be read at any phase of the period without wrapping.
__device__ inline void copy_by_vectors(const Match& match, std::uint8_t* tile) {
  constexpr std::uint32_t stride = 16 * warp_lanes;
  const std::uint32_t lane = lane_index();
  const std::uint32_t body = (match.to + 32) / 16 * 16 - match.to;
  const std::uint32_t tail = (match.to + match.length) / 16 * 16 - match.to;
  if (lane < body) tile[match.to + lane] = tile[match.source_of(lane)];
  if (tail + lane < match.length) tile[match.to + tail + lane] = tile[match.source_of(tail + lane)];
  __syncwarp();
  const auto load = [&](std::uint32_t index) {
    const std::uint32_t from = match.source_of(index);
    return match.offset % 16 == 0 ? *reinterpret_cast<const uint4*>(tile + from) : load_unaligned(tile, from);
  };
  const auto target = [&](std::uint32_t index) { return reinterpret_cast<uint4*>(tile + match.to + index); };
  std::uint32_t index = body + 16 * lane;
  if (index < tail && match.offset <= stride && (match.offset & (match.offset - 1)) == 0) {
    // As when each plane repeats the one below: the lane's bytes are the same in every turn.
    const uint4 vector = load(index);
#pragma unroll 1
    for (; index < tail; index += 4 * stride) {
#pragma unroll
      for (std::uint32_t turn = 0; turn < 4; ++turn) {
        if (index + turn * stride < tail) target(index)[turn * warp_lanes] = vector;
      }
    }
  }
#pragma unroll 1
  for (; index < tail; index += stride) *target(index) = load(index);
}

/// The whole warp copies a match whose source is complete.
__device__ inline void copy_long_match(std::uint8_t* tile, std::uint32_t to, std::uint32_t length,
                                       std::uint32_t offset) {
  const std::uint32_t lane = lane_index();
  if (length <= min(offset, 2 * warp_lanes)) {
    const std::uint8_t* const source = tile + to - offset + lane;
    if (lane < length) tile[to + lane] = source[0];
    if (lane + warp_lanes < length) tile[to + lane + warp_lanes] = source[warp_lanes];
    return;
  }
  const Match match{to, length, offset, static_cast<std::uint32_t>(__fdividef(0x1.000008p31F, offset)) + 1};
  if (length > 3 * warp_lanes) return copy_by_vectors(match, tile);
#pragma unroll 1
  for (std::uint32_t index = lane; index < length; index += warp_lanes) tile[to + index] = tile[match.source_of(index)];
}

/// Of a long match with a short period, the lane copies one period. If that stays zero, so does the rest. Once the
/// lanes have settled, all is complete up to the first of the other long ones, and the warp copies those that need no
/// more.
__device__ inline void copy_matches(std::uint8_t* tile, std::uint32_t to, std::uint32_t length, std::uint32_t offset) {
  const bool is_long = !fits_a_lane(to, length);
  const std::uint32_t own = !is_long ? length : fits_a_lane(to, offset) ? offset : 0;
  Patch patch(tile, to, own);
  const int first = static_cast<int>(to - to % 4 - offset);
  const auto* const words = reinterpret_cast<const std::uint32_t*>(tile) + (first >> 2);
  // Where the source starts in the output's first word, the word before it has no byte that counts.
  const auto* const first_word = first < 0 ? words + 1 : words;

  const std::uint32_t source_end = to - offset + min(length, offset);
  std::uint32_t long_ones = __ballot_sync(all_lanes, is_long);
  std::uint32_t has_bits = own == 0;
  Patch::Source source = {};
  while (true) {
#pragma unroll
    for (std::uint32_t word = 0; word <= lane_words; ++word) {
      if (patch.needs_source(word)) source[word] = word == 0 ? *first_word : words[word];
    }
    const bool found = patch.compare(source, first);
    __syncwarp();
    if (found) {
      patch.write();
      has_bits = 1;
    }
    __syncwarp();
    if (__any_sync(all_lanes, found)) continue;

    const std::uint32_t pending = long_ones & __ballot_sync(all_lanes, has_bits);
    if (pending == 0) return;
    const std::uint32_t complete = __shfl_sync(all_lanes, to, __ffs(pending) - 1);
    std::uint32_t ready = pending & __ballot_sync(all_lanes, source_end <= complete);
    long_ones &= ~ready;
    do {
      const int owner = 31 - __clz(ready);
      ready ^= 1U << owner;
      const std::uint32_t lengths = __shfl_sync(all_lanes, offset << 16U | length, owner);
      copy_long_match(tile, __shfl_sync(all_lanes, to, owner), lengths % 65536, lengths / 65536);
      __syncwarp();
    } while (ready != 0);
  }
}

/// Returns whether the block is sound. `room` is a multiple of 16, and holds what it decodes to.
__device__ inline bool decode(const Block& block, std::uint8_t* tile, std::uint32_t room) {
  const std::uint32_t lane = lane_index();
  std::uint32_t ahead = block.lengths_of(lane);
  if (128 * lane < block.length) prefetch(block.bytes + 128 * lane);
#pragma unroll 16
  for (std::uint32_t first = 0; first < room; first += 16 * warp_lanes) {
    if (first + 16 * lane < room) *reinterpret_cast<uint4*>(tile + first + 16 * lane) = {};
  }
  __syncwarp();

  // The bytes read in the high half, and the bytes written in the low half.
  std::uint32_t done = 0;
#pragma unroll 1
  for (std::uint32_t first = 0; first < block.count; first += warp_lanes) {
    const std::uint32_t literals = ahead % 65536;
    const std::uint32_t match = ahead / 65536;
    ahead = block.lengths_of(first + warp_lanes + lane);
    // A length of 15 or more, or for a match of 19, goes on in a byte for each 255.
    const std::uint32_t after_literals = 2 + (match + 236) / 255;
    const std::uint32_t encoded = 1 + (literals + 240) / 255 + literals + after_literals;
    const std::uint32_t end = done + warp_inclusive_sum(65536 * encoded + literals + match);
    done = __shfl_sync(all_lanes, end, warp_lanes - 1);

    const std::uint32_t literals_end = end / 65536 - after_literals;
    const std::uint32_t match_to = end % 65536 - match;
    std::uint32_t offset = 0;
    if (match != 0) offset = __ldg(block.bytes + literals_end) | __ldg(block.bytes + literals_end + 1) << 8U;
    copy_literals(block.bytes, literals_end - literals, tile, match_to - literals, literals, match == 0);
    if (__any_sync(all_lanes, match != 0 && offset - 1 >= match_to)) return false;
    copy_matches(tile, match_to, match, offset);
  }
  return block.count != 0;
}

}  // namespace ringstream::gpu::lz4
