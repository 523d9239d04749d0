#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace ringstream {

struct HttpRequest {
  std::string method;
  /// Decoded, without the query.
  std::string path;
  std::string query;
  /// By name in lower case.
  std::map<std::string, std::string> headers;
  /// At most 1 MiB.
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
};

/// Has the body `{"error": text}`.
HttpResponse error_response(int status, std::string_view text);

/// Except for GET, requests that another site's page makes are refused before they reach the handler.
struct HttpRoute {
  std::string method;
  /// A final `*` matches any rest.
  std::string path;
  /// Runs on several threads at once. An `InputError` becomes status 400 and any other exception 500.
  std::function<HttpResponse(const HttpRequest&)> handler;
};

}  // namespace ringstream
