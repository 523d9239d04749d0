#include "server/live/page_routes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "server/live/manual_site.hpp"
#include "server/live/page_files.hpp"

namespace ringstream::live {
namespace {

/// The page may load nothing but its own files, and no text can become markup or code.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

std::string page_content_type(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

HttpResponse answer_page_file(std::string_view name) {
  const auto files = page_files();
  const auto file = std::ranges::find(files, name, &PageFile::name);
  if (file == files.end()) return error_response(404, fmt::format("the live view has no file '{}'", name));
  return {.content_type = page_content_type(name),
          .body = std::string(file->content),
          .headers = {{"Content-Security-Policy", page_policy}}};
}

}  // namespace

void add_page_routes(std::vector<HttpRoute>& routes) {
  constexpr std::string_view folder = "/page/";
  routes.push_back({"GET", "/", [](const HttpRequest&) { return answer_page_file("index.html"); }});
  routes.push_back({"GET", fmt::format("{}*", folder), [folder](const HttpRequest& request) {
                      return answer_page_file(std::string_view(request.path).substr(folder.size()));
                    }});
  add_manual_routes(routes);
}

}  // namespace ringstream::live
