#include "core/text_file.hpp"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>

#include "core/errors.hpp"

namespace ringstream {
namespace {

std::optional<std::string> converted_to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t handle = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(handle) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(handle, iconv_close);
  std::string input(bytes);
  std::string output(2 * input.size(), '\0');
  char* from = input.data();
  char* to = output.data();
  std::size_t from_left = input.size();
  std::size_t to_left = output.size();
  iconv(converter.get(), &from, &from_left, &to, &to_left);
  if (from_left != 0) return std::nullopt;
  output.resize(output.size() - to_left);
  return output;
}

std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    if (auto text = converted_to_utf8(bytes, "UTF-16")) return *text;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (auto text = converted_to_utf8(bytes, "UTF-8")) return *text;
  return converted_to_utf8(bytes, "ISO-8859-1").value_or(std::string(bytes));
}

}  // namespace

std::string normalised_text(std::string_view bytes) {
  const std::string text = as_utf8(bytes);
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
  return normalised_text(bytes);
}

}  // namespace ringstream
