#pragma once

// Decodes one LZ4 block into shared memory with one warp, 32 sequences at a time.

#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu::lz4 {

/// A block whose tokens are known, and known to keep every sequence within `length`.
struct Block {
  const std::uint8_t* bytes;
  std::uint32_t length;
  const std::uint16_t* tokens;
  std::uint32_t sequences;
};

struct Sequence {
  std::uint32_t literals_from = 0;
  std::uint32_t literals = 0;
  std::uint32_t offset = 1;
  std::uint32_t match = 0;
};

/// A match repeats the `offset` bytes before it, so its byte i is their byte i mod offset. That makes its
/// bytes independent of each other even where it overlaps itself.
struct alignas(16) Match {
  std::uint32_t to;
  std::uint32_t length;
  std::uint32_t negated_offset;
  /// 2^31 / offset, rounded up: exact for every index within a tile.
  std::uint32_t reciprocal;

  __device__ std::uint32_t source_of(std::uint32_t index) const {
    return negated_offset * (__umulhi(2 * index, reciprocal) + 1) + (to + index);
  }
};

/// Where a sequence starts, and where the next does. Both are the block's length beyond the last.
struct TokenSpan {
  std::uint32_t position;
  std::uint32_t next;

  __device__ TokenSpan(const Block& block, std::uint32_t index)
      : position(index < block.sequences ? __ldg(block.tokens + index) : block.length),
        next(index + 1 < block.sequences ? __ldg(block.tokens + index + 1) : block.length) {}
};

__device__ inline Sequence read_sequence(const Block& block, TokenSpan span) {
  Sequence sequence;
  auto [position, next] = span;
  if (position == block.length) return sequence;
  const bool last = next == block.length;
  const std::uint32_t token = __ldg(block.bytes + position++);
  sequence.literals = token >> 4U;
  for (std::uint32_t more = sequence.literals == 15 ? 255 : 0; more == 255; sequence.literals += more) {
    more = __ldg(block.bytes + position++);
  }
  sequence.literals_from = position;
  if (last) return sequence;

  position += sequence.literals;
  sequence.offset = __ldg(block.bytes + position) | __ldg(block.bytes + position + 1) << 8U;
  sequence.match = 4 + token % 16;
  // All length bytes but the last are 255, so they need no reading.
  if (token % 16 == 15) sequence.match += 255 * (next - position - 3) + __ldg(block.bytes + next - 1);
  return sequence;
}

/// The whole warp copies a long run of literals, by words. It never reads beyond the run's end; the up to three bytes
/// that it reads before it are the chunk's own.
__device__ inline void copy_long_literals(const std::uint8_t* from, std::uint8_t* tile, std::uint32_t to,
                                          std::uint32_t length) {
  const std::uint32_t lane = lane_index();
  const std::uint32_t head = -to % 4;
  const std::uint32_t words = (length - head - 4) / 4;
  const std::uint32_t edge = lane < head ? lane : lane + 4 * words;
  if (edge < length) tile[to + edge] = __ldg(from + edge);

  const std::uint32_t misalignment = reinterpret_cast<std::uintptr_t>(from + head) % 4;
  const auto* source = reinterpret_cast<const std::uint32_t*>(from + head - misalignment);
  auto* target = reinterpret_cast<std::uint32_t*>(tile + to + head);
#pragma unroll 4
  for (std::uint32_t word = lane; word < words; word += warp_lanes) {
    target[word] = __funnelshift_r(__ldg(source + word), __ldg(source + word + 1), 8 * misalignment);
  }
}

__device__ inline void copy_literals(const Block& block, const Sequence& sequence, std::uint8_t* tile,
                                     std::uint32_t to) {
  constexpr std::uint32_t longest_for_a_lane = 24;
  const bool is_long = sequence.literals > longest_for_a_lane;
  const std::uint32_t own = is_long ? 0 : sequence.literals;
  const std::uint8_t* from = block.bytes + sequence.literals_from;
#pragma unroll 1
  for (std::uint32_t first = 0; first < own; first += 4) {
    std::uint8_t bytes[4];
    for (std::uint32_t index = 0; index < 4; ++index) {
      if (first + index < own) bytes[index] = __ldg(from + first + index);
    }
    for (std::uint32_t index = 0; index < 4; ++index) {
      if (first + index < own) tile[to + first + index] = bytes[index];
    }
  }
  for (std::uint32_t pending = __ballot_sync(all_lanes, is_long); pending != 0; pending &= pending - 1) {
    const int owner = __ffs(pending) - 1;
    copy_long_literals(block.bytes + __shfl_sync(all_lanes, sequence.literals_from, owner), tile,
                       __shfl_sync(all_lanes, to, owner), __shfl_sync(all_lanes, sequence.literals, owner));
  }
}

__device__ inline uint4 load_unaligned(const std::uint8_t* tile, std::uint32_t from) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(tile) + from / 4;
  const std::uint32_t shift = 8 * from;
  return make_uint4(__funnelshift_r(words[0], words[1], shift), __funnelshift_r(words[1], words[2], shift),
                    __funnelshift_r(words[2], words[3], shift), __funnelshift_r(words[3], words[4], shift));
}

/// Most of a block's bytes are in a few long matches, the high planes, so these go 16 bytes a lane. A head of 17 to 32
/// bytes comes first: with it in place, 16 bytes can be read at any phase of the period without wrapping.
__device__ inline void copy_long_match(const Match& match, std::uint8_t* tile) {
  const std::uint32_t lane = lane_index();
  const std::uint32_t body = (match.to + 32) / 16 * 16 - match.to;
  const std::uint32_t tail = (match.to + match.length) / 16 * 16 - match.to;
  if (lane < body) tile[match.to + lane] = tile[match.source_of(lane)];
  if (tail + lane < match.length) tile[match.to + tail + lane] = tile[match.source_of(tail + lane)];
  __syncwarp();
  const bool aligned = match.negated_offset % 16 == 0;
#pragma unroll 1
  for (std::uint32_t index = body + 16 * lane; index < tail; index += 16 * warp_lanes) {
    const std::uint32_t from = match.source_of(index);
    *reinterpret_cast<uint4*>(tile + match.to + index) =
        aligned ? *reinterpret_cast<const uint4*>(tile + from) : load_unaligned(tile, from);
  }
}

__device__ inline void copy_short_match(const Match& match, std::uint8_t* tile) {
  const std::uint32_t lane = lane_index();
  // Every lane reads, which is safe, so that the store is predicated rather than branched around.
  const std::uint8_t byte = *static_cast<const volatile std::uint8_t*>(tile + match.source_of(lane));
  if (lane < match.length) tile[match.to + lane] = byte;
  __syncwarp();
}

__device__ inline void copy_any_match(const Match& match, std::uint8_t* tile) {
  const std::uint32_t lane = lane_index();
  if (match.length > 2 * warp_lanes) {
    copy_long_match(match, tile);
  } else {
    const std::uint32_t second = lane + warp_lanes;
    const std::uint32_t first_byte = tile[match.source_of(lane)];
    const std::uint32_t second_byte = tile[match.source_of(second)];
    if (lane < match.length) tile[match.to + lane] = first_byte;
    if (second < match.length) tile[match.to + second] = second_byte;
  }
  __syncwarp();
}

/// In order, since a match may copy the one before it. Noisy planes are made of short matches, which go four at a time
/// without a branch; those beyond `count` have no length.
__device__ inline void copy_matches(const Match* matches, std::uint32_t count, std::uint32_t long_ones,
                                    std::uint8_t* tile) {
  constexpr std::uint32_t group = 4;
#pragma unroll 1
  for (std::uint32_t first = 0; first < count; first += group, long_ones >>= group) {
    if (long_ones % (1U << group) == 0) {
      const Match four[group] = {matches[first], matches[first + 1], matches[first + 2], matches[first + 3]};
#pragma unroll
      for (const Match& match : four) copy_short_match(match, tile);
    } else {
#pragma unroll 1
      for (std::uint32_t number = first; number < min(count, first + group); ++number) {
        copy_any_match(Match(matches[number]), tile);
      }
    }
  }
}

/// Whether the sequence, ending at `end`, stays within the output and keeps the format's rules for a block's end.
__device__ inline bool is_legal(const Sequence& sequence, std::uint32_t end, std::uint32_t size) {
  if (sequence.match == 0) return end == size;
  const std::uint32_t match_to = end - sequence.match;
  return sequence.offset != 0 && sequence.offset <= match_to && match_to + 12 <= size && end + 5 <= size;
}

/// Returns whether the block decodes to exactly `size` bytes. `matches` is the warp's scratch space for 32.
__device__ inline bool decode(const Block& block, std::uint8_t* tile, std::uint32_t size, Match* matches) {
  const std::uint32_t lane = lane_index();
  for (std::uint32_t line = 128 * lane; line < block.length; line += 128 * warp_lanes) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(block.bytes + line));
  }
  std::uint32_t written = 0;
  TokenSpan span(block, lane);
  for (std::uint32_t first = 0; first < block.sequences; first += warp_lanes) {
    const Sequence sequence = read_sequence(block, span);
    const std::uint32_t end = written + warp_inclusive_sum(sequence.literals + sequence.match);
    if (!__all_sync(all_lanes, is_legal(sequence, end, size))) return false;
    written = __shfl_sync(all_lanes, end, warp_lanes - 1);

    const std::uint32_t match_to = end - sequence.match;
    matches[lane] = {match_to, sequence.match, -sequence.offset, 0x7fffffffU / sequence.offset + 1};
    copy_literals(block, sequence, tile, match_to - sequence.literals);
    __syncwarp();
    // These arrive while the matches are copied.
    span = TokenSpan(block, first + warp_lanes + lane);
    copy_matches(matches, min(warp_lanes, block.sequences - 1 - first),
                 __ballot_sync(all_lanes, sequence.match > warp_lanes), tile);
  }
  return written == size;
}

}  // namespace ringstream::gpu::lz4
