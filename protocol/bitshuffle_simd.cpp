#include <bit>
#include <cstdint>

#include "protocol/bitshuffle.hpp"
#include "protocol/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "protocol/bitshuffle_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringstream::HWY_NAMESPACE {
namespace {

// A "column" is one byte of every plane, which is eight elements.

/// Transposes an 8 x 8 matrix of bits, reading and writing its rows with a stride.
void transpose_byte_rows(const std::uint8_t* from, std::size_t from_stride, std::uint8_t* to, std::size_t to_stride) {
  std::uint64_t bits = 0;
  for (std::size_t row = 0; row < 8; ++row) bits |= std::uint64_t{from[row * from_stride]} << (8 * row);
  const auto exchange = [&bits](unsigned distance, std::uint64_t mask) {
    const std::uint64_t difference = (bits ^ (bits >> distance)) & mask;
    bits ^= difference ^ (difference << distance);
  };
  exchange(7, 0x00aa00aa00aa00aa);
  exchange(14, 0x0000cccc0000cccc);
  exchange(28, 0x00000000f0f0f0f0);
  for (std::size_t row = 0; row < 8; ++row) to[row * to_stride] = static_cast<std::uint8_t>(bits >> (8 * row));
}

#if HWY_TARGET != HWY_SCALAR
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<std::uint8_t> byte_tag;
constexpr hn::ScalableTag<std::uint16_t> word_tag;
constexpr std::size_t vector_bytes = hn::MaxLanes(byte_tag);
using Vector = hn::Vec<decltype(byte_tag)>;

template <int distance>
HWY_INLINE void exchange_bits(Vector* rows, std::size_t stride, std::uint8_t low_bits) {
  const Vector mask = hn::Set(byte_tag, low_bits);
#pragma GCC unroll 8
  for (std::size_t row = 0; row < 8; ++row) {
    if ((row & distance) != 0) continue;
    Vector& upper = rows[row * stride];
    Vector& lower = rows[(row + distance) * stride];
    const Vector moved = hn::BitCast(byte_tag, hn::ShiftRight<distance>(hn::BitCast(word_tag, upper)));
    const Vector difference = hn::And(hn::Xor(moved, lower), mask);
    lower = hn::Xor(lower, difference);
    upper = hn::Xor(upper, hn::BitCast(byte_tag, hn::ShiftLeft<distance>(hn::BitCast(word_tag, difference))));
  }
}

/// `transpose_byte_rows` in every lane of eight vectors.
HWY_INLINE void transpose_bits(Vector* rows, std::size_t stride) {
  exchange_bits<4>(rows, stride, 0x0f);
  exchange_bits<2>(rows, stride, 0x33);
  exchange_bits<1>(rows, stride, 0x55);
}

/// A perfect shuffle of the `count` x 16 bytes in each 128-bit part. Every round rotates a byte's address by one bit,
/// so log2(count) rounds transpose the matrix, and four more transpose it back.
template <std::size_t count, int rounds>
HWY_INLINE void riffle(Vector* rows) {
  Vector next[count];
#pragma GCC unroll 32
  for (std::size_t row = 0; row < count / 2; ++row) {
    next[2 * row] = hn::InterleaveLower(byte_tag, rows[row], rows[row + count / 2]);
    next[2 * row + 1] = hn::InterleaveUpper(byte_tag, rows[row], rows[row + count / 2]);
  }
  if constexpr (rounds > 1) riffle<count, rounds - 1>(next);
#pragma GCC unroll 64
  for (std::size_t row = 0; row < count; ++row) rows[row] = next[row];
}

template <std::size_t size>
HWY_INLINE void unshuffle_columns(const std::uint8_t* planes, std::size_t plane_bytes, std::uint8_t* elements) {
  constexpr std::size_t count = 8 * size;
  Vector rows[count];
#pragma GCC unroll 8
  for (std::size_t byte = 0; byte < size; ++byte) {
    Vector any = hn::Zero(byte_tag);
#pragma GCC unroll 8
    for (std::size_t bit = 0; bit < 8; ++bit) {
      rows[bit * size + byte] = hn::LoadU(byte_tag, planes + (8 * byte + bit) * plane_bytes);
      any = hn::Or(any, rows[bit * size + byte]);
    }
    // Counts are small, so their upper bytes are mostly zero.
    if (byte == 0 || !hn::AllTrue(byte_tag, hn::Eq(any, hn::Zero(byte_tag)))) transpose_bits(rows + byte, size);
  }
  riffle<count, std::countr_zero(count)>(rows);
#pragma GCC unroll 32
  for (std::size_t row = 0; row < count; row += 2) {
    if constexpr (vector_bytes == 32) {
      hn::StoreU(hn::ConcatLowerLower(byte_tag, rows[row + 1], rows[row]), byte_tag, elements + 16 * row);
      hn::StoreU(hn::ConcatUpperUpper(byte_tag, rows[row + 1], rows[row]), byte_tag, elements + 16 * (count + row));
    } else {
      hn::StoreU(rows[row], byte_tag, elements + 16 * row);
      hn::StoreU(rows[row + 1], byte_tag, elements + 16 * (row + 1));
    }
  }
}

/// In two halves, since 32 rows would not fit the registers, and the upper half is mostly zero.
template <>
HWY_INLINE void unshuffle_columns<4>(const std::uint8_t* planes, std::size_t plane_bytes, std::uint8_t* elements) {
  constexpr std::size_t count = 8 * vector_bytes;
  alignas(vector_bytes) std::uint16_t lower[count];
  alignas(vector_bytes) std::uint16_t upper[count];
  unshuffle_columns<2>(planes, plane_bytes, reinterpret_cast<std::uint8_t*>(lower));
  planes += 16 * plane_bytes;
  Vector any = hn::Zero(byte_tag);
#pragma GCC unroll 16
  for (std::size_t bit = 0; bit < 16; ++bit) any = hn::Or(any, hn::LoadU(byte_tag, planes + bit * plane_bytes));
  const bool has_upper = !hn::AllTrue(byte_tag, hn::Eq(any, hn::Zero(byte_tag)));
  if (has_upper) unshuffle_columns<2>(planes, plane_bytes, reinterpret_cast<std::uint8_t*>(upper));
#pragma GCC unroll 16
  for (std::size_t at = 0; at < count; at += hn::MaxLanes(word_tag)) {
    hn::StoreInterleaved2(hn::Load(word_tag, lower + at),
                          has_upper ? hn::Load(word_tag, upper + at) : hn::Zero(word_tag), word_tag,
                          reinterpret_cast<std::uint16_t*>(elements) + 2 * at);
  }
}

template <std::size_t size>
HWY_INLINE void shuffle_columns(const std::uint8_t* elements, std::uint8_t* planes, std::size_t plane_bytes) {
  constexpr std::size_t count = 8 * size;
  Vector rows[count];
  for (std::size_t row = 0; row < count; row += 2) {
    const Vector first = hn::LoadU(byte_tag, elements + 16 * row);
    const Vector second = hn::LoadU(byte_tag, elements + 16 * (row + (vector_bytes == 32 ? count : 1)));
    rows[row] = vector_bytes == 32 ? hn::ConcatLowerLower(byte_tag, second, first) : first;
    rows[row + 1] = vector_bytes == 32 ? hn::ConcatUpperUpper(byte_tag, second, first) : second;
  }
  riffle<count, 4>(rows);
  for (std::size_t byte = 0; byte < size; ++byte) {
    transpose_bits(rows + byte, size);
    for (std::size_t bit = 0; bit < 8; ++bit) {
      hn::StoreU(rows[bit * size + byte], byte_tag, planes + (8 * byte + bit) * plane_bytes);
    }
  }
}
#endif

template <std::size_t size, bool to_planes>
void convert_block(const std::uint8_t* from, std::size_t bytes, std::uint8_t* to) {
  const std::size_t plane_bytes = bytes / (8 * size);
  std::size_t column = 0;
#if HWY_TARGET != HWY_SCALAR
  // No detector sends 64-bit pixels.
  if constexpr (size < 8) {
    for (; column + vector_bytes <= plane_bytes; column += vector_bytes) {
      if constexpr (to_planes) {
        shuffle_columns<size>(from + 8 * size * column, to + column, plane_bytes);
      } else {
        unshuffle_columns<size>(from + column, plane_bytes, to + 8 * size * column);
      }
    }
  }
#endif
  for (; column < plane_bytes; ++column) {
    for (std::size_t byte = 0; byte < size; ++byte) {
      const std::size_t in_elements = 8 * size * column + byte;
      const std::size_t in_planes = 8 * byte * plane_bytes + column;
      if constexpr (to_planes) {
        transpose_byte_rows(from + in_elements, size, to + in_planes, plane_bytes);
      } else {
        transpose_byte_rows(from + in_planes, plane_bytes, to + in_elements, size);
      }
    }
  }
}

template <bool to_planes>
void convert(Bytes input, std::size_t element_bytes, std::byte* output) {
  const auto* from = reinterpret_cast<const std::uint8_t*>(input.data());
  auto* to = reinterpret_cast<std::uint8_t*>(output);
  if (element_bytes == 1) convert_block<1, to_planes>(from, input.size(), to);
  if (element_bytes == 2) convert_block<2, to_planes>(from, input.size(), to);
  if (element_bytes == 4) convert_block<4, to_planes>(from, input.size(), to);
  if (element_bytes == 8) convert_block<8, to_planes>(from, input.size(), to);
}

void to_planes(Bytes input, std::size_t size, std::byte* output) { convert<true>(input, size, output); }
void from_planes(Bytes input, std::size_t size, std::byte* output) { convert<false>(input, size, output); }

}  // namespace
}  // namespace ringstream::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringstream {

HWY_EXPORT(to_planes);
HWY_EXPORT(from_planes);

void shuffle_bits(Bytes elements, std::size_t element_bytes, std::byte* planes) {
  HWY_DYNAMIC_DISPATCH(to_planes)(elements, element_bytes, planes);
}

void unshuffle_bits(Bytes planes, std::size_t element_bytes, std::byte* elements) {
  HWY_DYNAMIC_DISPATCH(from_planes)(planes, element_bytes, elements);
}

}  // namespace ringstream
#endif
