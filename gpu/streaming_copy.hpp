#pragma once

#include "core/buffer.hpp"

namespace ringstream::gpu {

/// Copies bytes that only the card will read, so past the processor's caches where it can.
void streaming_copy(Bytes from, std::byte* to);

}  // namespace ringstream::gpu
