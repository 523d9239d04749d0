#include "http/route.hpp"

#include <civetweb.h>

#include <algorithm>

namespace ringstream {
namespace {

std::string decoded_query_text(std::string_view text) {
  std::string decoded(text.size() + 1, '\0');
  const int size =
      mg_url_decode(text.data(), static_cast<int>(text.size()), decoded.data(), static_cast<int>(decoded.size()), 1);
  decoded.resize(static_cast<std::size_t>(std::max(size, 0)));
  return decoded;
}

}  // namespace

std::map<std::string, std::string> HttpRequest::parameters() const {
  std::map<std::string, std::string> all;
  for (std::string_view rest = query; !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find('&'));
    rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
    if (pair.empty()) continue;
    const std::string_view name = pair.substr(0, pair.find('='));
    all[decoded_query_text(name)] = decoded_query_text(pair.substr(std::min(name.size() + 1, pair.size())));
  }
  return all;
}

std::optional<std::string> HttpRequest::parameter(const std::string& name) const {
  const auto all = parameters();
  const auto found = all.find(name);
  return found == all.end() ? std::nullopt : std::optional(found->second);
}

HttpResponse plain_text_response(int status, const std::string& text) {
  return {.status = status, .content_type = "text/plain; charset=utf-8", .body = text + '\n'};
}

}  // namespace ringstream
