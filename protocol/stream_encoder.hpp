#pragma once

#include <cstdint>
#include <vector>

#include "protocol/stream.hpp"

namespace ringstream {

/// How much a start says: the series alone, the configuration too, or also the tables.
enum class HeaderDetail : std::uint8_t { none, basic, all };

// The messages of a detector, as ZeroMQ parts. `Ticks` that state no rate are taken as nanoseconds.

std::vector<Buffer> encode_start(StreamVersion version, const StartMessage& start, HeaderDetail detail);
std::vector<Buffer> encode_end(StreamVersion version, const EndMessage& end);

/// The first channel, whose bytes `chunk` holds; they are shared, not copied. Throws `InputError` if V1 lacks its
/// codec.
std::vector<Buffer> encode_v1_image(const ImageMessage& image, const Buffer& chunk);

/// A V2 image is one part: these bytes, then the last channel's chunk. Throws `InputError` if V2 lacks a codec.
std::vector<std::byte> encode_v2_image_head(const ImageMessage& image);

}  // namespace ringstream
