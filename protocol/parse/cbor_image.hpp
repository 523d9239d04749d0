#pragma once

#include "protocol/stream.hpp"

namespace ringstream::parse {

/// Reads a two-dimensional typed array, compressed or not, without touching its pixels. Throws `Fault`.
ChannelImage read_cbor_image(Bytes item);

}  // namespace ringstream::parse
