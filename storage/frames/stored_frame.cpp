#include "storage/frames/stored_frame.hpp"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "reduce/engine/engine.hpp"
#include "storage/hdf5/assemble.hpp"

namespace ringstream::frames {
namespace {

template <typename Pixel>
constexpr Pixel flag_value() {
  if constexpr (std::is_floating_point_v<Pixel>) return std::numeric_limits<Pixel>::quiet_NaN();
  return static_cast<Pixel>(-1);
}

template <typename Stored>
bool is_flag(Stored value) {
  if constexpr (std::is_floating_point_v<Stored>) return !std::isfinite(value);
  return std::is_signed_v<Stored> ? value < Stored{} : value == std::numeric_limits<Stored>::max();
}

/// `to` holds the values of `from`, if need be rounded. A flagged pixel stays flagged.
void convert_to_pixels(DataType from, const std::byte* elements, std::size_t count, DataType to, std::byte* into) {
  if (from == to) {
    std::memcpy(into, elements, count * size_of(to));
    return;
  }
  const auto convert_to = [&]<typename Pixel>(Pixel /*zero*/) {
    visit_type(from, [&](auto stored) {
      for (std::size_t index = 0; index < count; ++index) {
        std::memcpy(&stored, elements + index * sizeof stored, sizeof stored);
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
        const Pixel converted = is_flag(stored) ? flag_value<Pixel>() : static_cast<Pixel>(stored);
        std::memcpy(into + index * sizeof converted, &converted, sizeof converted);
      }
    });
  };
  if (to == DataType::int32) convert_to(std::int32_t{});
  if (to == DataType::float32) convert_to(float{});
  if (to == DataType::float64) convert_to(double{});
}

void assemble_pixels(std::span<const hdf5::Piece> pieces, DataType type, std::span<std::byte> into) {
  // All bits set is the flag of every pixel type: the maximum, -1, or NaN.
  std::memset(into.data(), 0xff, into.size());
  hdf5::assemble(pieces, hdf5::Unwritten::is_missing, convert_to_pixels, type, into);
}

/// For integers that no pixel type is sure to hold. uint32 keeps every count exact, and float32 has the range.
DataType assemble_wide_counts(std::span<const hdf5::Piece> pieces, Shape shape, std::span<std::byte> into) {
  const Buffer wide = Buffer::allocate(shape.pixels() * sizeof(double));
  assemble_pixels(pieces, DataType::float64, wide.bytes());
  const auto counts = wide.as<const double>();
  constexpr auto flag = flag_value<std::uint32_t>();
  if (std::any_of(counts.begin(), counts.end(), [](double count) { return count >= flag; })) {
    convert_to_pixels(DataType::float64, wide.data(), counts.size(), DataType::float32, into.data());
    return DataType::float32;
  }
  for (std::size_t index = 0; index < counts.size(); ++index) {
    const std::uint32_t count = std::isnan(counts[index]) ? flag : static_cast<std::uint32_t>(counts[index]);
    std::memcpy(&into[index * sizeof count], &count, sizeof count);
  }
  return DataType::uint32;
}

constexpr bool holds_counts(DataType type) { return type != DataType::float32 && type != DataType::float64; }

/// The sources' own, whatever a virtual dataset or a master's first file declares. Mixed types count as a wide one.
DataType common_stored_type(std::span<const hdf5::Piece> pieces) {
  DataType type = pieces.front().dataset->type();
  for (const hdf5::Piece& piece : pieces) {
    const DataType other = piece.dataset->type();
    if (other != type) type = holds_counts(type) && holds_counts(other) ? DataType::int64 : DataType::float64;
  }
  return type;
}

/// HDF5 would do this too, but under its lock and so on one core.
void inflate_frame(const hdf5::ChunkExtent& extent, const std::string& dataset, std::span<std::byte> pixels) {
  const Buffer packed = Buffer::allocate(extent.size);
  extent.read(packed.bytes());
  uLongf size = pixels.size();
  if (uncompress(reinterpret_cast<Bytef*>(pixels.data()), &size, packed.as<Bytef>().data(), packed.size()) != Z_OK ||
      size != pixels.size()) {
    throw MissingFrame(MissingFrame::Reason::unreadable, fmt::format("a gzip chunk of {} is damaged", dataset));
  }
}

}  // namespace

DataType pixel_type_for(DataType stored) {
  return stored == DataType::int64 || stored == DataType::uint64 ? DataType::uint32 : gathered_type(stored);
}

StoredFrame store_of(std::vector<hdf5::Piece> pieces, Shape shape) {
  const DataType stored = common_stored_type(pieces);
  const FrameFormat raw{shape, pixel_type_for(stored), Codec::raw};
  const hdf5::Piece& first = pieces.front();
  if (pieces.size() == 1 && first.elements.count == shape.pixels() && stored == raw.type) {
    if (const auto chunk = first.dataset->direct_chunk(first.elements)) {
      if (!chunk->deflated) {
        const FrameFormat packed{shape, stored, chunk->codec};
        return {packed, chunk->extent.size, [extent = chunk->extent, packed](std::span<std::byte> into) {
                  extent.read(into);
                  return packed;
                }};
      }
      return {raw, raw.frame_bytes(),
              [extent = chunk->extent, name = first.dataset->name(), raw](std::span<std::byte> into) {
                inflate_frame(extent, name, into);
                return raw;
              }};
    }
  }
  const bool shares_chunks = first.dataset->chunks_span_frames();
  const bool wide = holds_counts(stored) && size_of(stored) > size_of(raw.type);
  auto read = [pieces = std::move(pieces), raw, wide](std::span<std::byte> into) {
    if (wide) return FrameFormat{raw.shape, assemble_wide_counts(pieces, raw.shape, into), Codec::raw};
    assemble_pixels(pieces, raw.type, into);
    return raw;
  };
  return {.format = raw, .size = raw.frame_bytes(), .read = std::move(read), .best_in_order = shares_chunks};
}

}  // namespace ringstream::frames
