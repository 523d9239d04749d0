#include "client/token.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/errors.hpp"
#include "core/text_file.hpp"

namespace ringstream {

std::string read_token(const std::optional<std::string>& file) {
  constexpr std::size_t shortest = 12;
  constexpr std::size_t longest = 512;
  const char* const variable = std::getenv("RINGSTREAM_TOKEN");
  if (!file && (variable == nullptr || *variable == '\0')) return {};

  std::string token = file ? read_text_file(*file) : variable;
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  const bool plain = std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; });
  if (!plain || token.size() < shortest || token.size() > longest) {
    throw InputError("the token in {} is unusable; expected {} to {} ASCII characters without spaces",
                     file.value_or("RINGSTREAM_TOKEN"), shortest, longest);
  }
  return token;
}

}  // namespace ringstream
