#pragma once

#include <string>
#include <string_view>

namespace ringstream {

/// Text as editors save it, made UTF-8 with "\n" line ends: drops a byte-order mark, converts UTF-16, and takes what is
/// not valid UTF-8 as Latin-1.
std::string normalised_text(std::string_view bytes);

/// Reads and normalises a file of at most 64 MiB. Throws `InputError`.
std::string read_text_file(const std::string& path);

}  // namespace ringstream
