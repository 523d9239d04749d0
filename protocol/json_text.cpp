#include "protocol/json_text.hpp"

#include <algorithm>

namespace ringstream {
namespace {

/// The position after the JSON string that opens at `quote`.
std::size_t after_json_string(std::string_view text, std::size_t quote) {
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

}  // namespace

bool json_is_deeper_than(std::size_t depth, std::string_view text) {
  std::size_t open = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char next = text[at];
    if ((next == '[' || next == '{') && ++open > depth) return true;
    if ((next == ']' || next == '}') && open > 0) --open;
    at = next == '"' ? after_json_string(text, at) : at + 1;
  }
  return false;
}

std::string without_non_finite_words(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    std::size_t length = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text.starts_with(word)) length = word.size();
    }
    if (length > 0) {
      plain += "null";
    } else {
      length = text.front() == '"' ? after_json_string(text, 0) : 1;
      plain += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return plain;
}

}  // namespace ringstream
