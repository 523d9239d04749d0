#pragma once

#include <cstddef>

#include "core/buffer.hpp"

namespace ringstream {

// A block of m elements, m being a multiple of 8, is stored as one plane of m / 8 bytes for each bit, least
// significant first. Elements have 1, 2, 4 or 8 bytes. Input and output are of one size and do not overlap.

void shuffle_bits(Bytes elements, std::size_t element_bytes, std::byte* planes);
void unshuffle_bits(Bytes planes, std::size_t element_bytes, std::byte* elements);

}  // namespace ringstream
