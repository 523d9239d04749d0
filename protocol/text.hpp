#pragma once

#include <string>
#include <string_view>

#include "core/buffer.hpp"

namespace ringstream {

inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Replaces each byte that is not part of well-formed UTF-8 with U+FFFD. JSON and msgpack readers throw on those.
std::string valid_utf8(std::string_view text);

/// The start of a foreign text, as valid UTF-8, for quoting in an error.
std::string excerpt_of(std::string_view text);

}  // namespace ringstream
