#include "protocol/parse/pixel_tables.hpp"

#include "protocol/parse/fault.hpp"

namespace ringstream::parse {

void check_pixel_table(const FrameFormat& format, Bytes chunk, std::optional<Shape> frame) {
  if (frame && *frame != format.shape) {
    throw Fault(Reason::malformed, "it has {}; the frames have {}", to_string(format.shape), to_string(*frame));
  }
  // LZ4 cannot pack more than 255 to 1, so a table that claims more is refused before its memory is taken.
  const std::size_t best_ratio = format.codec == Codec::bitshuffle_zstd ? 1024 : 255;
  const bool fits = format.codec == Codec::raw ? chunk.size() == format.frame_bytes()
                                               : chunk.size() >= format.frame_bytes() / best_ratio;
  if (!fits) {
    throw Fault(Reason::truncated, "it has {} bytes, which does not fit {} of {}", chunk.size(),
                to_string(format.shape), name_of(format.type));
  }
}

std::shared_ptr<const Mask> read_pixel_mask(const FrameFormat& format, Bytes chunk, std::optional<Shape> frame) {
  check_pixel_table(format, chunk, frame);
  Buffer decoded;
  if (format.codec != Codec::raw) {
    decoded = Buffer::allocate(format.frame_bytes());
    const ChunkFault fault = decode_chunk(format, chunk, decoded.bytes());
    if (fault != ChunkFault::none) throw Fault(Reason::malformed, "{}", describe(fault));
    chunk = decoded.bytes();
  }
  auto mask = std::make_shared<Mask>(format.shape);
  visit_type(format.type, [&](auto value) {
    const std::byte* in = chunk.data();
    for (std::uint8_t& masked : mask->values) {
      std::memcpy(&value, in, sizeof value);
      in += sizeof value;
      masked = value != 0;
    }
  });
  return mask;
}

}  // namespace ringstream::parse
