#include "protocol/lz4.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace ringstream {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A length of this value goes on in further bytes.
constexpr std::size_t lz4_long_length = 15;
constexpr std::size_t lz4_shortest_match = 4;
/// No match starts within this many bytes of the output's end, and none reaches into the last literals.
constexpr std::size_t lz4_matchless_end = 12;
constexpr std::size_t lz4_last_literals = 5;
/// Copies go in steps of fixed size, and may overshoot by up to this much where there is room.
constexpr std::size_t lz4_overshoot = 32;

/// Turns the first `period` bytes of a word into as many repeats of them as fit.
struct Lz4Repeater {
  std::uint64_t mask = 0;
  std::uint64_t factor = 0;
  std::size_t step = 0;
  /// What makes the period a whole number of periods that is at least a word.
  std::size_t widening = 0;
};

constexpr auto lz4_repeaters = [] {
  std::array<Lz4Repeater, 9> repeaters{};
  repeaters[8] = {.mask = ~std::uint64_t{0}, .factor = 1, .step = 8};
  for (std::size_t period = 1; period < 8; ++period) {
    repeaters[period] = {
        .mask = (std::uint64_t{1} << 8 * period) - 1, .step = 8 - 8 % period, .widening = 7 / period * period};
    for (std::size_t at = 0; at < 8; at += period) repeaters[period].factor |= std::uint64_t{1} << 8 * at;
  }
  return repeaters;
}();

std::size_t lz4_room(const std::byte* from, const std::byte* end) { return static_cast<std::size_t>(end - from); }

bool extend_lz4_length(const std::byte*& in, const std::byte* end, std::size_t& length) {
  while (in != end) {
    const auto more = std::to_integer<std::size_t>(*in++);
    length += more;
    if (more != 255) return true;
  }
  return false;
}

/// `from` lies at least `step` before `to`, or in other memory.
template <std::size_t step>
void copy_lz4_steps(std::byte* to, const std::byte* from, std::size_t length) {
  std::size_t done = 0;
  do {
    for (std::size_t part = 0; part < lz4_overshoot; part += step)
      std::memcpy(to + done + part, from + done + part, step);
    done += lz4_overshoot;
  } while (done < length);
}

/// Writes 24 bytes. It has no branch on the offset, which could not be foreseen.
[[gnu::always_inline]] inline void copy_short_lz4_match(std::byte* to, std::size_t offset) {
  const Lz4Repeater& repeater = lz4_repeaters[std::min<std::size_t>(offset, 8)];
  std::uint64_t word = 0;
  std::memcpy(&word, to - offset, sizeof word);
  word = (word & repeater.mask) * repeater.factor;
  std::memcpy(to, &word, sizeof word);
  const std::byte* const from = to - offset - repeater.widening;
  std::memcpy(to + 8, from + 8, 8);
  std::memcpy(to + 16, from + 16, 8);
}

/// May overshoot.
[[gnu::always_inline]] inline void copy_lz4_match(std::byte* to, std::size_t offset, std::size_t length) {
  if (offset >= 16) return copy_lz4_steps<16>(to, to - offset, length);
  if (offset >= 8) return copy_lz4_steps<8>(to, to - offset, length);
  const auto [mask, factor, step, widening] = lz4_repeaters[offset];
  std::uint64_t word = 0;
  std::memcpy(&word, to - offset, sizeof word);
  word = (word & mask) * factor;
  if (length > 256 && offset == 1) {
    std::memset(to, static_cast<unsigned char>(word), length);
    return;
  }
  std::size_t done = 0;
  do {
    for (std::size_t part = 0; part < 4; ++part) std::memcpy(to + done + part * step, &word, sizeof word);
    done += 4 * step;
  } while (done < length);
}

/// Writes nothing beyond the match.
void copy_last_lz4_match(std::byte* to, std::size_t offset, std::size_t length) {
  const std::byte* const from = to - offset;
  // Each copy doubles what the next can take.
  for (const std::byte* const end = to + length; to != end;) {
    const std::size_t size = std::min(lz4_room(from, to), lz4_room(to, end));
    std::memcpy(to, from, size);
    to += size;
  }
}

[[gnu::always_inline]] inline bool place_lz4_match(std::byte* to, std::size_t room, std::size_t offset,
                                                   std::size_t length) {
  if (length + lz4_overshoot <= room) [[likely]] {
    if (length <= 24) {
      copy_short_lz4_match(to, offset);
    } else {
      copy_lz4_match(to, offset, length);
    }
    return true;
  }
  if (length + lz4_last_literals > room) return false;
  copy_last_lz4_match(to, offset, length);
  return true;
}

}  // namespace

bool expand_lz4(Bytes block, std::span<std::byte> output) {
  const std::byte* in = block.data();
  const std::byte* const in_end = in + block.size();
  std::byte* out = output.data();
  const std::byte* const out_end = out + output.size();
  while (in != in_end) {
    const auto token = std::to_integer<std::size_t>(*in++);
    std::size_t literals = token >> 4U;
    if (literals < lz4_long_length && lz4_room(in, in_end) >= 16 && lz4_room(out, out_end) >= lz4_overshoot)
        [[likely]] {
      std::memcpy(out, in, 16);
    } else {
      if (literals == lz4_long_length && !extend_lz4_length(in, in_end, literals)) return false;
      if (literals > lz4_room(in, in_end) || literals > lz4_room(out, out_end)) return false;
      std::copy_n(in, literals, out);
      if (in + literals == in_end) return out + literals == out_end;
      if (lz4_room(in + literals, in_end) < 2 || lz4_room(out + literals, out_end) < lz4_matchless_end) return false;
    }
    in += literals;
    out += literals;

    std::uint16_t offset = 0;
    std::memcpy(&offset, in, sizeof offset);
    in += sizeof offset;
    if (offset == 0 || offset > lz4_room(output.data(), out)) return false;
    std::size_t match = token & lz4_long_length;
    if (match == lz4_long_length && !extend_lz4_length(in, in_end, match)) return false;
    match += lz4_shortest_match;
    if (!place_lz4_match(out, lz4_room(out, out_end), offset, match)) return false;
    out += match;
  }
  return false;
}

}  // namespace ringstream
