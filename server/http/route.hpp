#pragma once

#include <functional>
#include <string>

namespace ringstream {

struct HttpRequest {
  std::string method;
  /// Decoded, without the query.
  std::string path;
  std::string query;
  /// At most 1 MiB.
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
};

struct HttpRoute {
  std::string method;
  /// A final `*` matches any rest.
  std::string path;
  /// Runs on several threads at once. An `InputError` becomes status 400 and any other exception 500, each with the
  /// body `{"error": text}`.
  std::function<HttpResponse(const HttpRequest&)> handler;
};

}  // namespace ringstream
