#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What is done to foreign JSON before it is parsed.

namespace ringstream {

/// Whether more than `depth` arrays and objects are open anywhere. The parser's own way to ask that, a callback, makes
/// it take quadratic time over an array of objects.
bool json_is_deeper_than(std::size_t depth, std::string_view text);

/// With null for NaN, Infinity and -Infinity, which Python writes and JSON lacks.
std::string without_non_finite_words(std::string_view text);

}  // namespace ringstream
