#pragma once

#include "protocol/stream.hpp"

namespace ringstream::parse {

// Both throw `Fault`, having noted in `identity` whatever they had learnt about the message by then.
StreamMessage stream_v1(std::span<const Bytes> parts, BadMessage& identity);
StreamMessage stream_v2(Bytes message, BadMessage& identity);

}  // namespace ringstream::parse
