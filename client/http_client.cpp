#include "client/http_client.hpp"

#include <civetweb.h>

#include <array>
#include <charconv>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/errors.hpp"

namespace ringstream {
namespace {

constexpr std::size_t largest_http_reply = std::size_t{256} << 20U;

HttpClient::Reply exchange_with(const std::string& host, std::uint16_t port, const HttpClient::Request& request) {
  start_http_library();
  std::array<char, 256> cause{};
  const std::string bare_host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  const std::unique_ptr<mg_connection, void (*)(mg_connection*)> connection(
      mg_connect_client(bare_host.c_str(), port, 0, cause.data(), cause.size()), mg_close_connection);
  if (!connection) throw IoError("no connection can be made");

  std::string head = fmt::format("{} {} HTTP/1.1\r\nHost: {}:{}\r\nAccept: application/json\r\nConnection: close\r\n",
                                 request.method, request.target, host, port);
  if (!request.token.empty()) head += fmt::format("Authorization: Bearer {}\r\n", request.token);
  if (request.method != "GET") {
    head += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", request.content_type, request.body.size());
  }
  head += "\r\n";
  // A write that fails may still have an answer, which says why.
  mg_write(connection.get(), head.data(), head.size());
  if (!request.body.empty()) mg_write(connection.get(), request.body.data(), request.body.size());
  const auto patience = static_cast<int>(std::chrono::milliseconds(request.timeout).count());
  if (mg_get_response(connection.get(), cause.data(), cause.size(), patience) < 0) {
    throw IoError("it gave no HTTP answer ({})", cause.data());
  }

  const mg_response_info& info = *mg_get_response_info(connection.get());
  HttpClient::Reply reply{.status = info.status_code};
  std::array<char, 16384> piece{};
  for (int size = 0; (size = mg_read(connection.get(), piece.data(), piece.size())) > 0;) {
    reply.body.append(piece.data(), static_cast<std::size_t>(size));
    if (reply.body.size() > largest_http_reply) throw IoError("its answer is over {} MiB", largest_http_reply >> 20U);
  }
  if (std::cmp_less(reply.body.size(), info.content_length)) throw IoError("its answer was cut short");
  return reply;
}

struct PendingReply {
  std::mutex mutex;
  std::condition_variable_any finished;
  std::optional<HttpClient::Reply> reply;
  std::string error;
};

}  // namespace

void start_http_library() { [[maybe_unused]] static const unsigned features = mg_init_library(0); }

HttpClient::HttpClient(std::string_view address, std::uint16_t default_port) : port_(default_port) {
  std::string_view rest = address;
  if (rest.starts_with("http://")) rest.remove_prefix(std::string_view("http://").size());
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t colon = rest.find(':', rest.starts_with('[') ? rest.find(']') : 0);
  host_ = rest.substr(0, colon);
  bool usable = !host_.empty() && host_.find_first_of("/@ \t\r\n") == std::string::npos;
  if (colon != std::string_view::npos) {
    const char* const end = rest.data() + rest.size();
    const auto [stop, error] = std::from_chars(rest.data() + colon + 1, end, port_);
    usable = usable && error == std::errc{} && stop == end && port_ != 0;
  }
  if (!usable) throw InputError("'{}' is no HTTP address; expected HOST or HOST:PORT", address);
}

HttpClient::Reply HttpClient::send(Request request, const std::stop_token& stop) const {
  // Neither resolving a name nor connecting can be interrupted, so they are left behind on a thread of their own.
  const auto pending = std::make_shared<PendingReply>();
  const std::chrono::seconds timeout = request.timeout;
  std::thread([pending, host = host_, port = port_, request = std::move(request)] {
    std::optional<Reply> reply;
    std::string cause;
    try {
      reply = exchange_with(host, port, request);
    } catch (const std::exception& error) {
      cause = error.what();
    }
    const std::scoped_lock lock(pending->mutex);
    pending->reply = std::move(reply);
    pending->error = std::move(cause);
    pending->finished.notify_one();
  }).detach();

  std::unique_lock lock(pending->mutex);
  pending->finished.wait_for(lock, stop, timeout, [&] { return pending->reply || !pending->error.empty(); });
  if (std::optional<Reply>& reply = pending->reply) return std::move(*reply);
  throw IoError("cannot reach {}: {}", address(),
                pending->error.empty() ? fmt::format("no answer in {} s", timeout.count()) : pending->error);
}

std::string url_encoded(std::string_view text) {
  std::string encoded(3 * text.size() + 1, '\0');
  const int size = mg_url_encode(std::string(text).c_str(), encoded.data(), encoded.size());
  encoded.resize(static_cast<std::size_t>(std::max(size, 0)));
  return encoded;
}

}  // namespace ringstream
