#include "protocol/text.hpp"

#include <openssl/evp.h>
#include <utf8.h>

#include <algorithm>
#include <iterator>
#include <memory>

namespace ringstream {

std::string valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
  return valid;
}

std::string excerpt_of(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string excerpt = valid_utf8(text.substr(0, longest));
  // An exception's text would end there.
  std::ranges::replace(excerpt, '\0', '?');
  return excerpt + (text.size() > longest ? "..." : "");
}

std::string to_base64(Bytes bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> decoder(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  if (!decoder) throw std::bad_alloc();
  EVP_DecodeInit(decoder.get());
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  auto* const out = reinterpret_cast<unsigned char*>(bytes.data());
  int size = 0;
  int rest = 0;
  if (EVP_DecodeUpdate(decoder.get(), out, &size, reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(decoder.get(), out + size, &rest) < 0) {
    return std::nullopt;
  }
  bytes.resize(static_cast<std::size_t>(size) + static_cast<std::size_t>(rest));
  return bytes;
}

}  // namespace ringstream
