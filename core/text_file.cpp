#include "core/text_file.hpp"

#include <unistd.h>
#include <utf8.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <memory>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// Only a byte-order mark makes a file UTF-16. Nothing is guessed from the text.
std::string as_utf8(std::string_view bytes) {
  std::string text;
  const bool high_byte_first = bytes.starts_with("\xfe\xff");
  if (!high_byte_first && !bytes.starts_with("\xff\xfe")) {
    utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(text));
    return text;
  }
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (high_byte_first) ::swab(bytes.data(), units.data(), static_cast<ssize_t>(2 * units.size()));
  try {
    if (bytes.size() % 2 != 0) throw utf8::not_enough_room();
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    throw InputError("it starts as UTF-16 but is damaged; save it again as UTF-8");
  }
  return text;
}

}  // namespace

std::string normalised_text(std::string_view bytes) {
  std::string text = as_utf8(bytes);
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  std::string lines;
  lines.reserve(text.size());
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] != '\r') {
      lines += text[index];
    } else if (!std::string_view(text).substr(index + 1).starts_with('\n') && text.compare(index, 3, "\r\r\n") != 0) {
      lines += '\n';
    }
  }
  return lines;
}

std::string read_text_file(const std::string& path) {
  constexpr std::size_t limit = std::size_t{64} << 20U;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw InputError("cannot open {}: {}", path, std::strerror(errno));
  std::string bytes;
  std::array<char, 1U << 16U> piece{};
  while (const std::size_t size = std::fread(piece.data(), 1, piece.size(), file.get())) {
    bytes.append(piece.data(), size);
    if (bytes.size() > limit) throw InputError("{} is over 64 MiB; expected a small text file", path);
  }
  if (std::ferror(file.get()) != 0) throw InputError("cannot read {}: {}", path, std::strerror(errno));
  try {
    return normalised_text(bytes);
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", path, error.what());
  }
}

}  // namespace ringstream
