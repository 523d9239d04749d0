#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/http/route.hpp"

struct mg_context;

namespace ringstream {

/// Answers a fixed set of routes on threads of its own. Serves no files.
class HttpServer {
 public:
  /// A `port` of 0 means any free one. Throws `IoError` if the address cannot be bound.
  HttpServer(const std::string& host, std::uint16_t port, std::vector<HttpRoute> routes);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  /// "127.0.0.1:8600", with the port that was bound.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  std::vector<HttpRoute> routes_;
  std::string address_;
  std::unique_ptr<mg_context, void (*)(mg_context*)> context_;
};

}  // namespace ringstream
