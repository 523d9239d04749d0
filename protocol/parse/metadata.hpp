#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

#include "core/buffer.hpp"

namespace ringstream::parse {

/// Reads JSON as other programs write it: NaN and Infinity become null, and bytes that are not UTF-8 are replaced.
/// Throws `Fault` if it is still not JSON, or is over the limits of size or nesting.
nlohmann::json json_from_text(std::string_view text);

/// One CBOR item. Tags are dropped, byte strings become base64 and keys become text. Throws `Fault` likewise.
nlohmann::json json_from_cbor(Bytes item);

// These two never fail. Data over the limits is replaced by a string that says so.

/// A Stream V1 appendix as JSON: itself if it is JSON, else a string. Empty if the appendix is.
std::string user_data_from_text(std::string_view text);
/// Stream V2's `user_data` as JSON. A text that holds a JSON object or array is unwrapped; null gives nothing.
std::string user_data_from_cbor(Bytes item);

}  // namespace ringstream::parse
