#include "server/http/http_server.hpp"

#include <civetweb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>

#include "client/http_client.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "server/http/exchange.hpp"
#include "server/http/socket_session.hpp"

namespace ringstream {
namespace {

constexpr std::ptrdiff_t threads_for_requests = 16;
/// Changes take turns and may take seconds, so they must not get every thread.
constexpr std::ptrdiff_t most_changes_at_once = 10;
constexpr std::ptrdiff_t most_large_bodies_at_once = 2;

/// CivetWeb tells why it cannot start only through its log.
thread_local std::string last_civetweb_complaint;
/// A connection stays on one thread from its request to its end.
thread_local std::optional<SocketSession> socket_session_of_thread;

int note_civetweb_complaint(const mg_connection* /*connection*/, const char* text) {
  log::debug("HTTP: {}", text);
  if (last_civetweb_complaint.empty()) last_civetweb_complaint = text;
  return 1;
}

bool path_matches(const HttpRoute& route, std::string_view path) {
  if (!route.path.ends_with('*')) return path == route.path;
  return path.starts_with(std::string_view(route.path).substr(0, route.path.size() - 1));
}

bool asks_for_web_socket(const HttpRequest& request) {
  const auto upgrade = request.headers.find("upgrade");
  return upgrade != request.headers.end() && mg_strcasecmp(upgrade->second.c_str(), "websocket") == 0;
}

}  // namespace

class HttpServer::Site {
 public:
  Site(std::vector<HttpRoute> routes, HttpAccess access) : routes_(std::move(routes)), access_(std::move(access)) {}

  [[nodiscard]] const std::vector<HttpRoute>& routes() const { return routes_; }

  /// Nothing if CivetWeb is to go on with a WebSocket's handshake.
  std::optional<HttpResponse> answer(HttpExchange& exchange) {
    const HttpRequest& request = exchange.request;
    std::string allowed;
    for (const HttpRoute& route : routes_) {
      if (!path_matches(route, request.path)) continue;
      if (route.method != request.method) {
        allowed += (allowed.empty() ? "" : ", ") + route.method;
        continue;
      }
      if (auto refusal = access_.refusal(request, route.socket != nullptr)) return refusal;
      return route.socket ? admit_socket(route, exchange) : run(route, exchange);
    }
    if (allowed.empty()) return error_response(404, fmt::format("there is nothing at {}", request.path));
    HttpResponse response =
        error_response(405, fmt::format("{} takes {}, not {}", request.path, allowed, request.method));
    response.headers.emplace_back("Allow", allowed);
    return response;
  }

  /// Ends the WebSockets.
  std::stop_source stopping;

 private:
  std::optional<HttpResponse> admit_socket(const HttpRoute& route, const HttpExchange& exchange) {
    const HttpRequest& request = exchange.request;
    if (!asks_for_web_socket(request)) return error_response(426, fmt::format("{} is a WebSocket", request.path));
    HttpPlace place = take_place(sockets_);
    if (!place) return error_response(503, fmt::format("{} WebSockets are open; close one", most_sockets));
    socket_session_of_thread.emplace(route, request, exchange.socket_descriptor(), std::move(place));
    return std::nullopt;
  }

  HttpResponse run(const HttpRoute& route, HttpExchange& exchange) {
    std::vector<HttpPlace> places;
    if (route.method != "GET") places.push_back(take_place(changes_));
    if (route.largest_body > HttpRoute::usual_body) places.push_back(take_place(large_bodies_));
    for (const HttpPlace& place : places) {
      if (!place) return error_response(503, "too many changes are under way; try again");
    }
    if (auto refusal = exchange.read_body(route.largest_body)) return std::move(*refusal);
    // CivetWeb's threads have stacks of 100 kB, too little for what handlers call: HDF5, and the GPU's driver.
    return std::async(std::launch::async, std::cref(route.handler), std::cref(exchange.request)).get();
  }

  const std::vector<HttpRoute> routes_;
  const HttpAccess access_;
  HttpPlaces sockets_{most_sockets};
  HttpPlaces changes_{most_changes_at_once};
  HttpPlaces large_bodies_{most_large_bodies_at_once};
};

namespace {

int handle_http_request(mg_connection* connection) {
  HttpExchange exchange(connection);
  std::optional<HttpResponse> response;
  try {
    response = static_cast<HttpServer::Site*>(mg_get_request_info(connection)->user_data)->answer(exchange);
  } catch (const InputError& error) {
    response = error_response(400, error.what());
  } catch (const std::exception& error) {
    response = error_response(500, error.what());
  }
  if (!response) return 0;
  exchange.respond(*response);
  return response->status;
}

void route_web_socket(mg_context* context, const std::string& path, HttpServer::Site& site) {
  const auto connect = [](const mg_connection*, void*) { return socket_session_of_thread ? 0 : 1; };
  const auto ready = [](mg_connection* connection, void* its_site) {
    if (!socket_session_of_thread) return;
    socket_session_of_thread->run(connection, static_cast<HttpServer::Site*>(its_site)->stopping.get_token());
    socket_session_of_thread.reset();
  };
  mg_set_websocket_handler(context, path.c_str(), connect, ready, nullptr, nullptr, &site);
}

}  // namespace

HttpServer::HttpServer(const std::string& host, std::uint16_t port, std::vector<HttpRoute> routes, HttpAccess access)
    : site_(std::make_unique<Site>(std::move(routes), std::move(access))), host_(host) {
  start_http_library();
  const bool has_sockets = std::ranges::any_of(site_->routes(), [](const auto& route) { return bool(route.socket); });
  const std::string wanted = fmt::format("{}:{}", host, port);
  const std::string threads = std::to_string(threads_for_requests + (has_sockets ? most_sockets : 0));
  const std::map<const char*, const char*> settings{
      {"listening_ports", wanted.c_str()},
      {"num_threads", threads.c_str()},
      {"tcp_nodelay", "1"},
      {"request_timeout_ms", "5000"},
  };
  std::vector<const char*> options;
  for (const auto& [name, value] : settings) options.insert(options.end(), {name, value});
  options.push_back(nullptr);

  mg_callbacks callbacks{};
  callbacks.begin_request = handle_http_request;
  callbacks.log_message = note_civetweb_complaint;
  // A handshake that fails calls no handler of ours.
  callbacks.connection_close = [](const mg_connection*) { socket_session_of_thread.reset(); };
  last_civetweb_complaint.clear();
  context_ = mg_start(&callbacks, site_.get(), options.data());
  if (context_ == nullptr) {
    if (last_civetweb_complaint.find(fmt::format(": {} (", EADDRINUSE)) != std::string::npos) {
      throw IoError("cannot serve HTTP on {}: the port is in use; stop what holds it, or choose another with --http",
                    wanted);
    }
    throw IoError("cannot serve HTTP on {}: {}", wanted, last_civetweb_complaint);
  }
  for (const HttpRoute& route : site_->routes()) {
    if (route.socket) route_web_socket(context_, route.path, *site_);
  }
  mg_server_port bound{};
  mg_get_server_ports(context_, 1, &bound);
  port_ = bound.port;
}

HttpServer::~HttpServer() {
  site_->stopping.request_stop();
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
