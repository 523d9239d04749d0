#include "storage/frames/stored_frame.hpp"

#include <zlib.h>

#include <cmath>
#include <cstring>
#include <limits>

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

/// A flagged pixel stays flagged, and one that the new type cannot hold becomes so.
template <typename Pixel, typename Stored>
Pixel to_pixel(Stored stored) {
  if constexpr (std::is_same_v<Pixel, Stored>) return stored;
  const auto value = static_cast<double>(stored);
  const double least = std::is_floating_point_v<Pixel> ? std::numeric_limits<Pixel>::lowest() : 0;
  const bool fits = value >= least && value <= static_cast<double>(std::numeric_limits<Pixel>::max());
  return is_flag(stored) || !fits ? flag_value<Pixel>() : static_cast<Pixel>(stored);
}

void convert_to_pixels(DataType from, const std::byte* elements, std::size_t count, DataType to, std::byte* into) {
  visit_type(to, [&](auto pixel) {
    using Pixel = decltype(pixel);
    if constexpr (is_pixel_type(data_type_of<Pixel>())) {
      visit_type(from, [&](auto stored) {
        for (std::size_t index = 0; index < count; ++index) {
          std::memcpy(&stored, elements + index * sizeof stored, sizeof stored);
          const auto converted = to_pixel<Pixel>(stored);
          std::memcpy(into + index * sizeof converted, &converted, sizeof converted);
        }
      });
    }
  });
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

StoredFrame store_of(std::vector<hdf5::Piece> pieces, Shape shape, DataType pixel_type) {
  const FrameFormat raw{shape, pixel_type, Codec::raw};
  const hdf5::Piece& first = pieces.front();
  if (pieces.size() == 1 && first.elements.count == shape.pixels() && first.dataset->type() == pixel_type) {
    if (const auto chunk = first.dataset->direct_chunk(first.elements)) {
      if (!chunk->deflated) {
        return {{shape, pixel_type, chunk->codec},
                chunk->extent.size,
                [extent = chunk->extent](std::span<std::byte> into) { extent.read(into); }};
      }
      return {raw, raw.frame_bytes(),
              [extent = chunk->extent, name = first.dataset->name()](std::span<std::byte> into) {
                inflate_frame(extent, name, into);
              }};
    }
  }
  const bool shares_chunks = first.dataset->chunks_span_frames();
  auto read = [pieces = std::move(pieces), pixel_type](std::span<std::byte> into) {
    // All bits set is the flag of every pixel type: the maximum, -1, or NaN.
    std::memset(into.data(), 0xff, into.size());
    hdf5::assemble(pieces, hdf5::Unwritten::is_missing, convert_to_pixels, pixel_type, into);
  };
  return {.format = raw, .size = raw.frame_bytes(), .read = std::move(read), .best_in_order = shares_chunks};
}

}  // namespace ringstream::frames
