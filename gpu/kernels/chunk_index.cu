#include <algorithm>
#include <bit>

#include "gpu/kernels/chunk_index.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu {
namespace {

constexpr std::uint32_t header_bytes = 12;
constexpr std::uint32_t vector_bytes = sizeof(uint4);

__device__ std::uint32_t big_endian(const std::uint8_t* bytes) {
  return __ldg(bytes) << 24U | __ldg(bytes + 1) << 16U | __ldg(bytes + 2) << 8U | __ldg(bytes + 3);
}

/// The most that LZ4 can make of a block.
__host__ __device__ std::uint32_t longest_coded(const Blocking& blocking) {
  return blocking.block_bytes + blocking.block_bytes / 255 + 16;
}

/// A value for `DeviceFrames::declined`.
__device__ std::uint32_t judge_header(const DeviceFrames& frames, const DeviceChunk& chunk) {
  const Blocking& blocking = frames.blocking;
  if (chunk.size < header_bytes + frames.frame_bytes() - blocking.covered_bytes) return 1;
  if (big_endian(chunk.bytes) != 0 || big_endian(chunk.bytes + 4) != frames.frame_bytes()) return 1;
  std::uint32_t stated = big_endian(chunk.bytes + 8);
  if (stated == 0) stated = blocking.framing == Framing::bitshuffle ? tile_bytes : 1;
  return stated == blocking.stated_bytes ? 0 : stated;
}

__device__ __noinline__ uint4 load_last_vector(const std::uint8_t* bytes, std::uint32_t count) {
  std::uint64_t halves[2] = {};
  for (std::uint32_t index = 0; index < count; ++index) {
    const std::uint64_t shifted = std::uint64_t{bytes[index]} << (index % 8 * 8);
    halves[0] |= index < 8 ? shifted : 0;
    halves[1] |= index < 8 ? 0 : shifted;
  }
  return make_uint4(halves[0], halves[0] >> 32U, halves[1], halves[1] >> 32U);
}

/// The aligned 16 bytes at `position`, with zeros for those beyond the chunk.
__device__ uint4 load_vector(const DeviceChunk& chunk, std::uint32_t position) {
  if (position + vector_bytes <= chunk.size) return __ldg(reinterpret_cast<const uint4*>(chunk.bytes + position));
  return load_last_vector(chunk.bytes + position, chunk.size - min(position, chunk.size));
}

/// `position` is beyond the header and the first length.
__device__ std::uint32_t aligned_down(const DeviceChunk& chunk, std::uint32_t position) {
  return position - reinterpret_cast<std::uintptr_t>(chunk.bytes + position) % vector_bytes;
}

/// A chunk's chain of length prefixes.
struct Chain {
  DeviceChunk chunk;
  /// Where the last block must end.
  std::uint32_t end;
  std::uint32_t longest;

  [[nodiscard]] __device__ bool is_length(std::uint32_t length) const { return length - 1 < longest; }

  /// Where the next prefix lies, or 0 if there can be none at `position`.
  [[nodiscard]] __device__ std::uint32_t after(std::uint32_t position) const {
    if (position + 4 > end) return 0;
    const std::uint32_t length = big_endian(chunk.bytes + position);
    return is_length(length) && position + 4 + length <= end ? position + 4 + length : 0;
  }

  /// Tries each of 16 places as a prefix. Returns where one leads after a few sound steps, or 0. A false start that
  /// gets so far has mostly met the true chain by then.
  [[nodiscard]] __device__ std::uint32_t guess_from(std::uint32_t first) const {
    constexpr std::uint32_t steps = 3;
    const uint4 vector = load_vector(chunk, first);
    const std::uint32_t words[] = {vector.x, vector.y, vector.z, vector.w, load_vector(chunk, first + vector_bytes).x};
    std::uint32_t candidates = 0;
#pragma unroll
    for (std::uint32_t place = 0; place < vector_bytes; ++place) {
      const std::uint32_t length = __byte_perm(words[place / 4], words[place / 4 + 1], 0x0123 + 0x1111 * (place % 4));
      candidates |= std::uint32_t{is_length(length)} << place;
    }
    std::uint32_t position = 0;
    for (; candidates != 0 && position == 0; candidates &= candidates - 1) {
      position = first + __ffs(candidates) - 1;
      for (std::uint32_t step = 0; step < steps && position != 0; ++step) position = after(position);
    }
    return position;
  }

  /// A likely prefix a few blocks behind `position`, or 0. For a whole warp.
  [[nodiscard]] __device__ std::uint32_t guess_near(std::uint32_t position) const {
    std::uint32_t guess = 0;
    const std::uint32_t stop = min(end, position + longest + 4);
    for (position = aligned_down(chunk, position); position < stop && guess == 0;
         position += warp_lanes * vector_bytes) {
      // The nearest, since false lengths tend to be long.
      guess = -warp_max(-guess_from(position + lane_index() * vector_bytes));
    }
    return guess;
  }
};

/// Each lane walks from its anchor until it lands on a later one. Those that the first lane leads to are on the true
/// chain, so a false anchor only costs time. Returns whether the chain is exactly `blocks` long.
__device__ bool walk_chain(const Chain& chain, const std::uint32_t* anchors, std::uint32_t blocks,
                           std::uint32_t* starts) {
  // Where a part has more, they are walked a second time.
  constexpr std::uint32_t kept_steps = 96;
  __shared__ std::uint32_t kept[kept_steps][warp_lanes];
  const std::uint32_t lane = lane_index();
  std::uint32_t reached = lane + 1;
  std::uint32_t steps = 0;
  std::uint32_t position = anchors[lane];
  for (std::uint32_t goal = anchors[reached]; position != 0; position = chain.after(position), ++steps) {
    while (goal < position) goal = anchors[++reached];
    if (goal == position) break;
    if (steps < kept_steps) kept[steps][lane] = position;
  }
  const std::uint32_t broken = __ballot_sync(all_lanes, position == 0);

  std::uint32_t total = 0;
  std::uint32_t block = blocks;
  for (std::uint32_t link = 0; link < warp_lanes; link = __shfl_sync(all_lanes, reached, link)) {
    if ((broken >> link & 1U) != 0) return false;
    if (link == lane) block = total;
    total += __shfl_sync(all_lanes, steps, link);
  }
  if (total != blocks) return false;

  const std::uint32_t end = min(blocks, block + steps);
#pragma unroll 1
  for (std::uint32_t step = 0; block < end; ++step) {
    starts[block++] = position = step < kept_steps ? kept[step][lane] : chain.after(position);
  }
  if (lane == 0) starts[blocks] = chain.end;
  return true;
}

/// One thread block a frame. Each step along the chain waits for memory, so it is walked in 32 parts at once.
__global__ __launch_bounds__(1024) void search_blocks(const DeviceFrames frames) {
  __shared__ std::uint32_t anchors[warp_lanes + 1];
  const std::uint32_t frame = blockIdx.x;
  const DeviceChunk chunk = frames.chunks[frame];
  if (const std::uint32_t verdict = judge_header(frames, chunk); verdict != 0) {
    if (threadIdx.x == 0) frames.declined[frame] = verdict;
    return;
  }
  const Blocking blocking = frames.blocking;
  const Chain chain{chunk, chunk.size - (frames.frame_bytes() - blocking.covered_bytes), longest_coded(blocking)};
  for (std::uint32_t part = warp_index(); part < warp_lanes; part += blockDim.x / warp_lanes) {
    const std::uint32_t position = chain.end / warp_lanes * part;
    // Large blocks are few, and their prefixes too far apart to look for.
    const bool guesses = position >= vector_bytes && blocking.suits_a_warp();
    const std::uint32_t anchor = part == 0 ? header_bytes : guesses ? chain.guess_near(position) : 0;
    if (lane_index() == 0) anchors[part] = anchor;
  }
  if (threadIdx.x == 0) anchors[warp_lanes] = chain.end;
  __syncthreads();
  if (warp_index() != 0) return;
  const bool whole = walk_chain(chain, anchors, blocking.count, frames.starts_of(frame));
  if (threadIdx.x == 0) frames.declined[frame] = whole ? 0 : 1;
}

/// Lists the lengths of a block's sequences. It takes one byte a turn, whatever it is, so that the lanes of a warp stay
/// together.
class SequenceLister {
 public:
  /// In shared memory, for those that are not yet stored. The padding spreads the lanes' rings over the banks.
  struct alignas(16) Ring {
    static constexpr std::uint32_t size = 32;
    std::uint32_t lengths[size + 4];
  };

  /// So many can be taken between two calls of `store`.
  static constexpr std::uint32_t most_bytes = 64;
  static_assert(most_bytes / 3 + 2 + sequences_per_store <= Ring::size);

  __device__ SequenceLister(std::uint32_t* list, Ring* ring) : list_(list), ring_(ring) {}

  /// Returns how far on the next byte lies that it needs.
  __device__ std::uint32_t take(std::uint32_t byte) {
    const bool is_token = expected_ == token;
    lengths_ = is_token ? (byte * 0x100001 >> 4U & 0xf000f) + 4 * match_length : lengths_ + byte * expected_;
    const bool continues = byte >= (is_token ? 240 : 255);
    const bool literals_follow = expected_ != match_length && !continues;
    const bool match_goes_on = literals_follow && lengths_ >= 19 * match_length;
    expected_ = continues ? max(expected_, literal_length) : match_goes_on ? match_length : token;
    if (expected_ == token) {
      slot(count_++) = lengths_;
      decoded_ += literals() + match();
    }
    return literals_follow ? literals() + 3 : 1;
  }

  /// Asked after `most_bytes`, this keeps each length within its 16 bits.
  [[nodiscard]] __device__ bool exceeds(std::uint32_t size) const { return max(literals(), match()) > size + 19; }

  /// Call where the last sequence's literals end the block. Returns the number of sequences, or 0 unless they decode to
  /// `size` bytes and keep the format's rules for a block's end.
  __device__ std::uint32_t finish(std::uint32_t size) {
    const bool listed = expected_ == token;
    const std::uint32_t last = count_ - listed;
    slot(last) = literals();
    count_ = last + sequences_per_store;
    if ((listed ? decoded_ - match() : decoded_ + literals()) != size) return 0;
    return last == 0 || (literals() >= 5 && slot(last - 1) / match_length + literals() >= 12) ? last + 1 : 0;
  }

  /// For the whole warp. The cache is slow to take parts of sectors, so two lanes together store each one's. The newest
  /// sequence stays, since it may prove to be the last.
  __device__ void store(bool finished) {
    __syncwarp();
    const std::uint32_t half = lane_index() % 2;
    while (true) {
      const bool full = stored_ + sequences_per_store + !finished <= count_;
      const std::uint32_t full_lanes = __ballot_sync(all_lanes, full);
      if (full_lanes == 0) break;
#pragma unroll
      for (std::uint32_t side = 0; side < 2; ++side) {
        const std::uint32_t owner = lane_index() - half + side;
        const std::uint32_t first = __shfl_sync(all_lanes, stored_, owner) + 4 * half;
        auto* const list =
            reinterpret_cast<std::uint32_t*>(__shfl_sync(all_lanes, reinterpret_cast<std::uintptr_t>(list_), owner));
        if ((full_lanes >> owner & 1U) == 0) continue;
        const Ring& ring = *(ring_ - half + side);
        __stwb(reinterpret_cast<uint4*>(list + first),
               *reinterpret_cast<const uint4*>(&ring.lengths[first % Ring::size]));
      }
      if (full) stored_ += sequences_per_store;
    }
    __syncwarp();
  }

 private:
  /// What a byte can be, and what it then adds to `lengths_`.
  static constexpr std::uint32_t token = 0;
  static constexpr std::uint32_t literal_length = 1;
  static constexpr std::uint32_t match_length = 65536;

  [[nodiscard]] __device__ std::uint32_t literals() const { return lengths_ % match_length; }
  [[nodiscard]] __device__ std::uint32_t match() const { return lengths_ / match_length; }
  __device__ std::uint32_t& slot(std::uint32_t index) { return ring_->lengths[index % Ring::size]; }

  std::uint32_t* list_;
  Ring* ring_;
  std::uint32_t count_ = 0;
  std::uint32_t stored_ = 0;
  std::uint32_t expected_ = token;
  std::uint32_t lengths_ = 0;
  std::uint32_t decoded_ = 0;
};

constexpr std::uint32_t listing_threads = 64;
constexpr std::uint32_t window_vectors = SequenceLister::most_bytes / vector_bytes;

/// Copies the chunk from the aligned place `first` on, and returns up to where.
__device__ std::uint32_t fill_window(const DeviceChunk& chunk, std::uint32_t first, std::uint32_t* window) {
  const auto keep = [&](std::uint32_t number, uint4 vector) {
    window[4 * number] = vector.x;
    window[4 * number + 1] = vector.y;
    window[4 * number + 2] = vector.z;
    window[4 * number + 3] = vector.w;
  };
  if (first + window_vectors * vector_bytes > chunk.size) {
    keep(0, load_vector(chunk, first));
    return first + vector_bytes;
  }
#pragma unroll
  for (std::uint32_t number = 0; number < window_vectors; ++number) {
    keep(number, __ldg(reinterpret_cast<const uint4*>(chunk.bytes + first) + number));
  }
  if (first + 3 * window_vectors * vector_bytes <= chunk.size)
    prefetch(chunk.bytes + first + 2 * window_vectors * vector_bytes);
  return first + window_vectors * vector_bytes;
}

/// One thread a block: finding sequences is serial, and would idle 31 lanes of the warp that later decodes it.
/// Neighbouring threads take the same block of different frames, which have about as many. Each reads through a window
/// in shared memory, since otherwise some lane would wait for memory in every turn.
/// Only every `spacing`th thread takes a block.
__global__ __launch_bounds__(listing_threads) void search_sequences(const DeviceFrames frames, std::uint32_t spacing) {
  // The odd length spreads the windows over the banks.
  __shared__ std::uint32_t windows[listing_threads][4 * window_vectors + 1];
  __shared__ SequenceLister::Ring rings[listing_threads];
  const std::uint32_t index = (blockIdx.x * listing_threads + threadIdx.x) / spacing;
  const std::uint32_t frame = index % frames.count;
  const std::uint32_t block = index / frames.count;
  // A thread without a block still helps its neighbour to store.
  const bool has_block = threadIdx.x % spacing == 0 && block < frames.blocking.count && frames.declined[frame] == 0;
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t start = has_block ? frames.starts_of(frame)[block] : 0;
  const std::uint32_t end = has_block ? frames.starts_of(frame)[block + 1] : 0;
  const std::uint32_t size = frames.blocking.size_of(block);
  SequenceLister lister(frames.sequences + chunk.first_sequence + sequence_slot(start, block), &rings[threadIdx.x]);
  std::uint32_t* const window = windows[threadIdx.x];
  std::uint32_t position = start + 4;
  const auto goes_on = [&] { return position < end && !lister.exceeds(size); };
  while (__any_sync(all_lanes, goes_on())) {
    const std::uint32_t first = aligned_down(chunk, position);
    const std::uint32_t stop = goes_on() ? min(end, fill_window(chunk, first, window)) : 0;
    while (position < stop) position += lister.take(reinterpret_cast<const std::uint8_t*>(window)[position - first]);
    lister.store(false);
  }
  // The last literals have no offset behind them.
  const std::uint32_t count = position == end + 2 ? lister.finish(size) : 0;
  lister.store(true);
  if (has_block) frames.sequence_counts[std::size_t{frame} * frames.blocking.count + block] = count;
}

/// Lists the sequences of the block from `position` up to `end`, and returns what `SequenceLister::finish` does.
__device__ std::uint32_t list_sequences(const std::uint8_t* bytes, std::uint32_t position, std::uint32_t end,
                                        std::uint32_t size, std::uint32_t* list) {
  const auto whole_length = [&](std::uint32_t length) {
    for (bool goes_on = length == 15; goes_on; ++position) {
      const std::uint32_t byte = position < end ? bytes[position] : 0;
      length += byte;
      goes_on = byte == 255;
    }
    return length;
  };
  for (std::uint32_t count = 0, decoded = 0, match = 0; position < end;) {
    const std::uint32_t token = bytes[position++];
    const std::uint32_t literals = whole_length(token / 16);
    position += literals + 2;
    // The last literals have no offset behind them.
    if (position >= end) {
      list[count] = literals;
      const bool ends_rightly = position == end + 2 && (count == 0 || (literals >= 5 && match + literals >= 12));
      return ends_rightly && decoded + literals == size ? count + 1 : 0;
    }
    match = whole_length(token % 16) + 4;
    list[count++] = match << 16U | literals;
    decoded += literals + match;
  }
  return 0;
}

/// One warp a block, for so few frames that the longest walk sets the time. With the whole block in shared memory and
/// no other in the warp, each step waits for just one byte.
__global__ __launch_bounds__(warp_lanes) void search_sequences_of_few(const DeviceFrames frames) {
  extern __shared__ uint4 coded[];
  const std::uint32_t frame = blockIdx.y;
  const std::uint32_t block = blockIdx.x;
  const DeviceChunk chunk = frames.chunks[frame];
  const std::uint32_t start = frames.starts_of(frame)[block];
  const std::uint32_t end = frames.starts_of(frame)[block + 1];
  if (frames.declined[frame] != 0) return;
  const std::uint32_t first = aligned_down(chunk, start + 4);
  const std::uint32_t vectors = (end - first) / vector_bytes;
#pragma unroll 4
  for (std::uint32_t vector = lane_index(); vector < vectors; vector += warp_lanes) {
    coded[vector] = __ldg(reinterpret_cast<const uint4*>(chunk.bytes + first) + vector);
  }
  if (lane_index() == 0) coded[vectors] = load_vector(chunk, first + vectors * vector_bytes);
  __syncwarp();
  if (lane_index() != 0) return;
  frames.sequence_counts[std::size_t{frame} * frames.blocking.count + block] = list_sequences(
      reinterpret_cast<const std::uint8_t*>(coded), start + 4 - first, end - first, frames.blocking.size_of(block),
      frames.sequences + chunk.first_sequence + sequence_slot(start, block));
}

}  // namespace

void find_blocks(const DeviceFrames& frames, cudaStream_t stream) {
  // Few frames are answered sooner with a warp for each part; many should leave room for other kernels.
  launch_ahead(search_blocks, frames.count, frames.count <= 16 ? 1024 : 256, stream, frames);
}

void find_sequences(const DeviceFrames& frames, cudaStream_t stream) {
  const std::uint32_t blocks = frames.count * frames.blocking.count;
  if (blocks == 0) return;
  if (frames.count <= quad_frames && blocks <= 8192) {
    search_sequences_of_few<<<dim3(frames.blocking.count, frames.count), warp_lanes,
                              longest_coded(frames.blocking) + 2 * vector_bytes, stream>>>(frames);
    return;
  }
  // A warp waits at every window for its slowest lane. So while the card has warps to spare, each gets few blocks.
  constexpr std::uint32_t spare_threads = 1U << 15U;
  const std::uint32_t spacing = std::bit_floor(std::clamp(spare_threads / blocks, 1U, warp_lanes));
  launch_ahead(search_sequences, (blocks * spacing + listing_threads - 1) / listing_threads, listing_threads, stream,
               frames, spacing);
}

}  // namespace ringstream::gpu
