#pragma once

// Decodes one LZ4 block of any size into global memory with one thread block, a window of its bytes at a time.
//
// Both halves of LZ4 are serial: a token is found from the one before, and a match copies earlier matches. Both become
// parallel by following pointers in doubling steps.

#include "gpu/kernels/warp.cuh"

namespace ringstream::gpu::lz4 {

class LargeBlock {
 public:
  static constexpr std::uint32_t threads = 512;

 private:
  /// Of the block while its tokens are found, and of the output while that is written. A window is a stretch for each
  /// warp, and a stretch is rows of a byte for each lane.
  static constexpr std::uint32_t window_bytes = 8192;
  static constexpr std::uint32_t rows = window_bytes / threads;
  static constexpr std::uint32_t stretch_bytes = rows * warp_lanes;
  static constexpr std::uint32_t window_rows = window_bytes / warp_lanes;

  /// Every byte of a window is tried as a token, so a long run of 255 must not be read from each. A sequence with many
  /// more length bytes ends the window, and leads the next.
  static constexpr std::uint32_t most_tried_length_bytes = 12;
  /// Marks the place of such a token, and lies beyond every window.
  static constexpr std::uint32_t ends_window = 0x8000;

  /// A cell is a byte's value, or this plus the place of an earlier byte of the window that it equals.
  static constexpr std::uint32_t first_pointer = 256;
  static constexpr std::uint32_t hops_per_round = 2;

  struct Sequence {
    /// 0 if it is cut short or has too many length bytes.
    std::uint32_t next;
    std::uint32_t literals_from;
    std::uint32_t literals;
    /// 0 also in a block's last.
    std::uint32_t match;
  };

  /// A sequence at its place in the output.
  struct alignas(16) Placed {
    std::uint32_t end;
    std::uint32_t match_to;
    /// From a literal's place in the output to its place in the block.
    std::uint32_t literal_shift;
    std::uint32_t offset;
  };

 public:
  struct Shared {
    union {
      /// For a token at each place: the first token beyond its row.
      std::uint16_t row_exits[window_bytes];
      Placed placed[window_bytes / 3 + 2];
    };
    union {
      /// The same beyond its stretch.
      std::uint16_t stretch_exits[window_bytes];
      alignas(16) std::uint16_t cells[first_pointer + window_bytes];
    };
    /// Sequences in the high half, and their bytes in the low half.
    std::uint64_t warp_totals[window_rows / warp_lanes];
    std::uint32_t next_window;
  };

  __device__ LargeBlock(const std::uint8_t* bytes, std::uint32_t length, std::uint8_t* output, std::uint32_t size,
                        Shared& shared)
      : bytes_(bytes), length_(length), output_(output), size_(size), shared_(shared) {}

  /// Returns whether the block keeps every rule of the format and decodes to exactly `size` bytes.
  __device__ bool decode() const {
    for (std::uint32_t position = 0, written = 0;;) {
      const Sequence lead = read(position, size_ / 255 + 1);
      if (lead.next == 0) return false;
      const std::uint32_t lead_end = written + lead.literals + lead.match;
      bool legal = true;
      std::uint32_t count = 1;
      if (lead.match != 0) {
        find_exits(lead.next);
        count += place_window(lead.next, lead_end, legal);
      }
      if (threadIdx.x == 0) legal &= place(lead, written, 0);
      if (__syncthreads_and(legal) == 0) return false;

      position = shared_.next_window;
      const std::uint32_t end = shared_.placed[count - 1].end;
      while (written < end) written = write_window(written, end, count);
      if (lead.match == 0) return true;
    }
  }

 private:
  __device__ bool extend(std::uint32_t& length, std::uint32_t& position, std::uint32_t most_bytes) const {
#pragma unroll 1
    for (const std::uint32_t stop = min(length_, position + most_bytes); position < stop;) {
      const std::uint32_t more = __ldg(bytes_ + position++);
      length += more;
      if (more != 255) return true;
      if (position < 8 || position + 8 > length_) continue;
      // Long runs go by words.
      const std::uint32_t before = reinterpret_cast<std::uintptr_t>(bytes_ + position) % 8;
      const std::uint64_t word = __ldg(reinterpret_cast<const std::uint64_t*>(bytes_ + position - before));
      const std::uint32_t run = __clzll(__brevll(~(word >> 8 * before))) / 8;
      position += run;
      length += 255 * run;
    }
    return false;
  }

  __device__ std::uint32_t token_at(std::uint32_t position) const {
    return position < length_ ? __ldg(bytes_ + position) : 0;
  }

  __device__ Sequence read(std::uint32_t position, std::uint32_t token, std::uint32_t most_length_bytes) const {
    std::uint32_t literals = token / 16;
    std::uint32_t match = token % 16 + 4;
    ++position;
    if (literals == 15 && !extend(literals, position, most_length_bytes)) return {};
    const std::uint32_t literals_from = position;
    position += literals;
    if (position == length_) return {position, literals_from, literals, 0};
    position += 2;
    if ((match == 19 && !extend(match, position, most_length_bytes)) || position >= length_) return {};
    return {position, literals_from, literals, match};
  }

  __device__ Sequence read(std::uint32_t position, std::uint32_t most_length_bytes) const {
    return read(position, token_at(position), most_length_bytes);
  }

  /// Each warp goes backwards through its stretch of the window that starts at `origin`.
  __device__ void find_exits(std::uint32_t origin) const {
    const std::uint32_t stretch = warp_index() * stretch_bytes;
    std::uint32_t tokens[rows];
#pragma unroll
    for (std::uint32_t row = 0; row < rows; ++row) {
      tokens[row] = token_at(origin + stretch + row * warp_lanes + lane_index());
    }
    if (const std::uint32_t later = origin + window_bytes + 128 * threadIdx.x; threadIdx.x < 64 && later < length_) {
      prefetch(bytes_ + later);
    }
#pragma unroll
    for (std::uint32_t row = rows; row-- > 0;) {
      const std::uint32_t row_start = stretch + row * warp_lanes;
      const std::uint32_t place = row_start + lane_index();
      const Sequence sequence = read(origin + place, tokens[row], most_tried_length_bytes);
      std::uint32_t exit = sequence.match != 0 ? sequence.next - origin : ends_window + place;
      // A row has at most 11 tokens.
      for (std::uint32_t hops = 1; hops < 11; hops *= 2) {
        const std::uint32_t further = __shfl_sync(all_lanes, exit, exit);
        if (exit < row_start + warp_lanes) exit = further;
      }
      shared_.row_exits[place] = exit;
      shared_.stretch_exits[place] = exit < stretch + stretch_bytes ? shared_.stretch_exits[exit] : exit;
      __syncwarp();
    }
    __syncthreads();
  }

  /// Returns whether the sequence stays within the output and keeps the format's rules.
  __device__ bool place(const Sequence& sequence, std::uint32_t to, std::uint32_t index) const {
    const std::uint32_t match_to = to + sequence.literals;
    const std::uint32_t end = match_to + sequence.match;
    const std::uint8_t* const field = bytes_ + sequence.literals_from + sequence.literals;
    const std::uint32_t offset = sequence.match == 0 ? 0 : __ldg(field) | __ldg(field + 1) << 8U;
    shared_.placed[index] = {end, match_to, sequence.literals_from - to, offset};
    if (sequence.match == 0) return end == size_;
    return offset - 1 < match_to && match_to + 12 <= size_ && end + 5 <= size_;
  }

  /// A thread for each row follows the exits to its first token, and places the row's sequences behind the lead's.
  /// Returns the window's number of sequences.
  __device__ std::uint32_t place_window(std::uint32_t origin, std::uint32_t to, bool& legal) const {
    const bool has_row = threadIdx.x < window_rows;
    const std::uint32_t row_start = threadIdx.x * warp_lanes;
    std::uint32_t entry = 0;
    const auto walk_row = [&](auto visit) {
      std::uint32_t place = entry;
      while (place < row_start + warp_lanes) {
        const Sequence sequence = read(origin + place, most_tried_length_bytes);
        if (sequence.match == 0) break;
        visit(sequence);
        place = sequence.next - origin;
      }
      return place;
    };

    std::uint64_t before = 0;
    if (has_row) {
      while (entry < row_start / stretch_bytes * stretch_bytes) entry = shared_.stretch_exits[entry];
      while (entry < row_start) entry = shared_.row_exits[entry];
      std::uint64_t own = 0;
      const std::uint32_t exit = walk_row(
          [&](const Sequence& sequence) { own += (std::uint64_t{1} << 32U) + sequence.literals + sequence.match; });
      if (threadIdx.x == window_rows - 1) shared_.next_window = origin + exit % ends_window;
      before = warp_inclusive_sum(own) - own;
      if (lane_index() == warp_lanes - 1) shared_.warp_totals[threadIdx.x / warp_lanes] = before + own;
    }
    __syncthreads();
    std::uint64_t total = 0;
    for (std::uint32_t warp = 0; warp < window_rows / warp_lanes; ++warp) {
      if (warp == threadIdx.x / warp_lanes) before += total;
      total += shared_.warp_totals[warp];
    }
    if (has_row) {
      std::uint32_t index = 1 + (before >> 32U);
      to += static_cast<std::uint32_t>(before);
      walk_row([&](const Sequence& sequence) {
        legal &= place(sequence, to, index++);
        to += sequence.literals + sequence.match;
      });
    }
    return total >> 32U;
  }

  /// The part of a window of the output that is to be written. The window starts at an aligned address, so `origin`
  /// may wrap around below 0.
  struct Span {
    std::uint32_t origin;
    std::uint32_t first;
    std::uint32_t end;

    [[nodiscard]] __device__ bool holds(std::uint32_t place) const { return place - first < end - first; }
  };

  /// What the bytes of a row need to find their sources.
  struct Row {
    /// The index of its first byte's sequence in the low 12 bits, and that sequence's offset above.
    std::uint32_t first;
    /// A bit for each byte at which another sequence starts.
    std::uint32_t starts;
  };

  __device__ Row describe_row(int start, std::uint32_t count) const {
    const Placed* const placed = shared_.placed;
    const auto end_of = [&](std::uint32_t index) { return static_cast<int>(placed[index].end) - start; };
    std::uint32_t first = 0;
    for (std::uint32_t step = 1U << (31 - __clz(count)); step > 0; step /= 2) {
      if (first + step < count && end_of(first + step - 1) <= 0) first += step;
    }
    std::uint32_t starts = 0;
    for (std::uint32_t index = first; index + 1 < count && end_of(index) < static_cast<int>(warp_lanes); ++index) {
      starts |= 1U << end_of(index);
    }
    // Within a match that overlaps itself, a multiple of the offset does as well, and saves many steps.
    const std::uint32_t offset = max(placed[first].offset, 1U);
    const std::uint32_t behind = min(max(start - static_cast<int>(placed[first].match_to), 0), 2 * window_bytes);
    return {first | (behind / offset + 1) * offset << 12U, starts};
  }

  /// The cells of this thread's bytes. What precedes the span is in the output.
  __device__ void start_cells(const Span& span, std::uint32_t count, std::uint32_t (&cells)[rows]) const {
    const std::uint32_t stretch = warp_index() * stretch_bytes;
    if (stretch >= span.end) return;
    const Row described = describe_row(span.origin + stretch + lane_index() % rows * warp_lanes, count);
#pragma unroll
    for (std::uint32_t row = 0; row < rows; ++row) {
      const std::uint32_t first = __shfl_sync(all_lanes, described.first, row);
      const std::uint32_t later = __popc(__shfl_sync(all_lanes, described.starts, row) << (31 - lane_index()));
      const Placed sequence = shared_.placed[first % 4096 + later];
      const std::uint32_t place = stretch + row * warp_lanes + lane_index();
      const std::uint32_t position = span.origin + place;
      const bool is_literal = position < sequence.match_to;
      const int from = place - (later == 0 ? first / 4096 : sequence.offset);
      const bool is_known = is_literal || from < static_cast<int>(span.first);
      cells[row] = span.holds(place) ? first_pointer + from : 0;
      load_byte_if(
          span.holds(place) && is_known,
          (is_literal ? bytes_ : output_) + (is_literal ? position + sequence.literal_shift : span.origin + from),
          cells[row]);
    }
  }

  /// Follows the pointers until `Shared::cells` holds only values.
  __device__ void resolve(std::uint32_t (&cells)[rows]) const {
    std::uint16_t* const own = shared_.cells + first_pointer + warp_index() * stretch_bytes + lane_index();
    for (bool pending = true;;) {
      if (pending) {
        std::uint32_t any = 0;
#pragma unroll
        for (std::uint32_t row = 0; row < rows; ++row) {
          own[row * warp_lanes] = cells[row];
          any |= cells[row];
        }
        pending = any >= first_pointer;
      }
      if (__syncthreads_or(pending) == 0) return;
      if (pending) {
#pragma unroll
        for (std::uint32_t hop = 0; hop < hops_per_round; ++hop) {
#pragma unroll
          for (std::uint32_t& cell : cells) {
            if (cell >= first_pointer) cell = shared_.cells[cell];
          }
        }
      }
      __syncthreads();
    }
  }

  /// Returns up to where the output is then written.
  __device__ std::uint32_t write_window(std::uint32_t written, std::uint32_t end, std::uint32_t count) const {
    const std::uint32_t skipped = reinterpret_cast<std::uintptr_t>(output_ + written) % warp_lanes;
    const Span span{written - skipped, skipped, min(window_bytes, end - written + skipped)};
    std::uint32_t cells[rows] = {};
    start_cells(span, count, cells);
    resolve(cells);

    static_assert(window_bytes == threads * sizeof(uint4));
    const std::uint32_t first = threadIdx.x * sizeof(uint4);
    const std::uint16_t* const values = shared_.cells + first_pointer;
    if (span.holds(first) && span.holds(first + 15)) {
      const uint4 low = *reinterpret_cast<const uint4*>(values + first);
      const uint4 high = *reinterpret_cast<const uint4*>(values + first + 8);
      *reinterpret_cast<uint4*>(output_ + (span.origin + first)) = {
          __byte_perm(low.x, low.y, 0x6420), __byte_perm(low.z, low.w, 0x6420), __byte_perm(high.x, high.y, 0x6420),
          __byte_perm(high.z, high.w, 0x6420)};
    }
    // The vectors at both ends go by bytes, half a warp each.
    const std::uint32_t edge = (threadIdx.x < 16 ? span.first : span.end) / 16 * 16;
    if (threadIdx.x < warp_lanes && span.holds(edge + threadIdx.x % 16)) {
      output_[span.origin + edge + threadIdx.x % 16] = values[edge + threadIdx.x % 16];
    }
    __syncthreads();
    return span.origin + span.end;
  }

  const std::uint8_t* bytes_;
  std::uint32_t length_;
  std::uint8_t* output_;
  std::uint32_t size_;
  Shared& shared_;
};

}  // namespace ringstream::gpu::lz4
