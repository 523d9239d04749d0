#pragma once

#include <string>
#include <string_view>

namespace ringstream {

/// Text as editors save it, made UTF-8 with "\n" line ends: drops a byte-order mark and converts UTF-16. Other bytes
/// that are not UTF-8 become U+FFFD, which does no harm in a comment. Throws `InputError` for damaged UTF-16.
std::string normalised_text(std::string_view bytes);

/// Reads and normalises a file of at most 64 MiB. Throws `InputError`.
std::string read_text_file(const std::string& path);

}  // namespace ringstream
