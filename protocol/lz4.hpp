#pragma once

#include <span>

#include "core/buffer.hpp"

namespace ringstream {

/// Whether `block` keeps every rule of the LZ4 block format and decodes to exactly `output`. Safe on any input.
/// liblz4 is not used, since it takes a match at offset 0 for data, and enforces the rules of a block's end only on
/// some of its paths. These are the rules of the CUDA decoder.
[[nodiscard]] bool expand_lz4(Bytes block, std::span<std::byte> output);

}  // namespace ringstream
