#include "protocol/text.hpp"

#include <algorithm>

namespace ringstream {
namespace {

/// The length of the well-formed sequence that starts `text`, or 0.
std::size_t utf8_sequence_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xc0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = utf8_sequence_length(text);
    valid.append(length == 0 ? "\xef\xbf\xbd" : text.substr(0, length));
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return valid;
}

std::string excerpt_of(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string excerpt = valid_utf8(text.substr(0, longest));
  // An exception's text would end there.
  std::ranges::replace(excerpt, '\0', '?');
  return excerpt + (text.size() > longest ? "..." : "");
}

}  // namespace ringstream
