#include "server/http/http_server.hpp"

#include <civetweb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <span>

#include "core/errors.hpp"
#include "core/log.hpp"

namespace ringstream {
namespace {

constexpr std::size_t largest_http_body = std::size_t{1} << 20U;

/// CivetWeb tells why it cannot start only through its log.
thread_local std::string last_civetweb_complaint;

int note_civetweb_complaint(const mg_connection* /*connection*/, const char* text) {
  log::debug("HTTP: {}", text);
  if (last_civetweb_complaint.empty()) last_civetweb_complaint = text;
  return 1;
}

bool path_matches(const HttpRoute& route, std::string_view path) {
  if (!route.path.ends_with('*')) return path == route.path;
  return path.starts_with(std::string_view(route.path).substr(0, route.path.size() - 1));
}

bool from_another_site(const HttpRequest& request) {
  const auto origin = request.headers.find("origin");
  if (origin == request.headers.end()) return false;
  const auto host = request.headers.find("host");
  return host == request.headers.end() || !origin->second.ends_with("://" + host->second);
}

HttpRequest read_http_head(const mg_request_info& info) {
  HttpRequest request{.method = info.request_method,
                      .path = info.local_uri != nullptr ? info.local_uri : "",
                      .query = info.query_string != nullptr ? info.query_string : ""};
  for (const mg_header& header : std::span(info.http_headers).first(static_cast<std::size_t>(info.num_headers))) {
    std::string name = header.name;
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    request.headers[name] = header.value;
  }
  return request;
}

/// False if the body is too large.
bool read_http_body(mg_connection* connection, std::string& body) {
  std::array<char, 8192> piece{};
  for (int size = 0; (size = mg_read(connection, piece.data(), piece.size())) > 0;) {
    body.append(piece.data(), static_cast<std::size_t>(size));
    if (body.size() > largest_http_body) return false;
  }
  return true;
}

HttpResponse answer_http(std::span<const HttpRoute> routes, mg_connection* connection, std::string& allowed) {
  HttpRequest request = read_http_head(*mg_get_request_info(connection));
  if (request.method == "HEAD") request.method = "GET";
  for (const HttpRoute& route : routes) {
    if (!path_matches(route, request.path)) continue;
    if (route.method != request.method) {
      allowed += (allowed.empty() ? "" : ", ") + route.method;
      continue;
    }
    if (!read_http_body(connection, request.body)) return error_response(413, "the body is over 1 MiB");
    if (request.method != "GET" && from_another_site(request)) {
      return error_response(403, "another site's page may change nothing here");
    }
    return route.handler(request);
  }
  if (allowed.empty()) return error_response(404, fmt::format("there is nothing at {}", request.path));
  return error_response(405, fmt::format("{} takes {}, not {}", request.path, allowed, request.method));
}

int handle_http_request(mg_connection* connection) {
  const mg_request_info& info = *mg_get_request_info(connection);
  HttpResponse response;
  std::string allowed;
  try {
    response = answer_http(*static_cast<const std::vector<HttpRoute>*>(info.user_data), connection, allowed);
  } catch (const InputError& error) {
    response = error_response(400, error.what());
  } catch (const std::exception& error) {
    response = error_response(500, error.what());
  }
  std::string reply = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nConnection: close\r\n{}\r\n",
      response.status, mg_get_response_code_text(connection, response.status), response.content_type,
      response.body.size(), response.status == 405 ? fmt::format("Allow: {}\r\n", allowed) : "");
  if (std::string_view(info.request_method) != "HEAD") reply += response.body;
  mg_write(connection, reply.data(), reply.size());
  return response.status;
}

}  // namespace

HttpServer::HttpServer(const std::string& host, std::uint16_t port, std::vector<HttpRoute> routes)
    : routes_(std::move(routes)), host_(host) {
  [[maybe_unused]] static const unsigned features = mg_init_library(0);
  const std::string wanted = fmt::format("{}:{}", host, port);
  std::array<const char*, 9> options{"listening_ports",    wanted.c_str(), "num_threads", "8", "tcp_nodelay", "1",
                                     "request_timeout_ms", "5000",         nullptr};
  mg_callbacks callbacks{};
  callbacks.begin_request = handle_http_request;
  callbacks.log_message = note_civetweb_complaint;
  last_civetweb_complaint.clear();
  context_ = mg_start(&callbacks, &routes_, options.data());
  if (context_ == nullptr) {
    if (last_civetweb_complaint.find(fmt::format(": {} (", EADDRINUSE)) != std::string::npos) {
      throw IoError("cannot serve HTTP on {}: the port is in use; stop what holds it, or choose another with --http",
                    wanted);
    }
    throw IoError("cannot serve HTTP on {}: {}", wanted, last_civetweb_complaint);
  }
  mg_server_port bound{};
  mg_get_server_ports(context_, 1, &bound);
  port_ = bound.port;
}

HttpServer::~HttpServer() {
  // CivetWeb notices a stop only every two seconds, or when a connection comes. So one is made.
  const std::future<void> stopped = std::async(std::launch::async, mg_stop, context_);
  constexpr std::chrono::milliseconds time_to_raise_the_flag{20};
  if (stopped.wait_for(time_to_raise_the_flag) == std::future_status::ready) return;
  std::array<char, 128> error{};
  mg_connection* const connection = mg_connect_client(host_.c_str(), port_, 0, error.data(), error.size());
  stopped.wait();
  if (connection != nullptr) mg_close_connection(connection);
}

}  // namespace ringstream
