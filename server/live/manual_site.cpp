#include "server/live/manual_site.hpp"

#include <civetweb.h>
#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "core/code_folder.hpp"
#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream::live {
namespace {

/// The folder beside Python's extension, or the one in the program's prefix.
std::filesystem::path manual_folder() {
  const std::filesystem::path here = folder_of_this_code();
  const bool in_python_package = exists(here / "manual") && exists(here / "__init__.py");
  return weakly_canonical(in_python_package ? here / "manual" : here.parent_path() / "share/ringstream/manual");
}

/// The manual has the origin of the API, so it may run only its own files and the scripts written into this one.
std::string manual_policy(std::string_view html) {
  constexpr std::string_view opening = "<script>";
  std::string hashes;
  for (std::size_t start = html.find(opening); start != std::string_view::npos; start = html.find(opening)) {
    html.remove_prefix(start + opening.size());
    const std::string_view script = html.substr(0, html.find("</script>"));
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(), digest.data());
    hashes += fmt::format(" 'sha256-{}'", to_base64(std::as_bytes(std::span(digest))));
  }
  return fmt::format(
      "default-src 'none'; script-src 'self'{}; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
      "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      hashes);
}

std::string manual_content_type(const std::filesystem::path& file) {
  const std::string known = mg_get_builtin_mime_type(file.c_str());
  return known.starts_with("text/") ? known + "; charset=utf-8" : known;
}

HttpResponse answer_manual_file(const std::filesystem::path& site, const std::string& name) {
  if (!exists(site))
    return error_response(404, "the manual was not built with this program; scripts/build builds both");
  // With links and dots resolved, so that the comparison tells where the file really is.
  std::error_code failure;
  const std::filesystem::path file = canonical(site / (name.empty() ? "index.html" : name), failure);
  if (failure || std::ranges::mismatch(site, file).in1 != site.end() || !is_regular_file(file)) {
    return error_response(404, "the manual has no such page");
  }

  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw IoError("cannot read the manual's {}: {}", name, system_error_text(errno));
  std::ostringstream content;
  content << stream.rdbuf();
  const std::string policy = manual_policy(file.extension() == ".html" ? content.view() : "");
  return {.content_type = manual_content_type(file),
          .body = std::move(content).str(),
          .headers = {{"Content-Security-Policy", policy}}};
}

}  // namespace

void add_manual_routes(std::vector<HttpRoute>& routes) {
  constexpr std::string_view folder = "/manual/";
  // Relative, since a proxy may have put a prefix before the path.
  routes.push_back({"GET", "/manual", [](const HttpRequest&) -> HttpResponse {
                      return {.status = 302, .content_type = "text/plain", .headers = {{"Location", "manual/"}}};
                    }});
  routes.push_back({"GET", fmt::format("{}*", folder), [folder](const HttpRequest& request) {
                      return answer_manual_file(manual_folder(), request.path.substr(folder.size()));
                    }});
}

}  // namespace ringstream::live
