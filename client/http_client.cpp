#include "client/http_client.hpp"

#include <curl/curl.h>

#include <charconv>
#include <memory>

#include "core/errors.hpp"

namespace ringstream {
namespace {

constexpr std::size_t largest_http_reply = std::size_t{256} << 20U;

template <typename Object, typename Release>
std::unique_ptr<Object, Release> own_curl_object(Object* object, Release release) {
  if (object == nullptr) throw IoError("libcurl is out of memory or file descriptors");
  return {object, release};
}

std::size_t append_to_reply(char* bytes, std::size_t /*one*/, std::size_t size, void* reply) {
  auto& body = *static_cast<std::string*>(reply);
  if (body.size() + size > largest_http_reply) return CURL_WRITEFUNC_ERROR;
  body.append(bytes, size);
  return size;
}

/// Unlike `curl_easy_perform`, this ends at once on a stop.
CURLcode perform_until_stop(CURL* transfer, const std::stop_token& stop) {
  const auto driver = own_curl_object(curl_multi_init(), curl_multi_cleanup);
  const std::stop_callback wake(stop, [&] { curl_multi_wakeup(driver.get()); });
  curl_multi_add_handle(driver.get(), transfer);
  int left = 0;
  while (!stop.stop_requested() && curl_multi_perform(driver.get(), &left) == CURLM_OK && left > 0) {
    curl_multi_poll(driver.get(), nullptr, 0, 1000, nullptr);
  }
  const CURLMsg* const done = curl_multi_info_read(driver.get(), &left);
  const CURLcode result = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(driver.get(), transfer);
  return result;
}

/// libcurl's detailed texts name milliseconds, so that a log could not tell a lasting failure from a new one.
std::string cause_of_failed_request(CURLcode result, std::chrono::seconds timeout) {
  switch (result) {
    case CURLE_COULDNT_RESOLVE_HOST:
      return "no connection can be made, because the name is unknown";
    case CURLE_COULDNT_CONNECT:
      return "no connection can be made";
    case CURLE_OPERATION_TIMEDOUT:
      return fmt::format("no answer in {} s", timeout.count());
    case CURLE_PARTIAL_FILE:
      return "its answer was cut short";
    case CURLE_WRITE_ERROR:
      return fmt::format("its answer is over {} MiB", largest_http_reply >> 20U);
    default:
      return fmt::format("it gave no HTTP answer ({})", curl_easy_strerror(result));
  }
}

}  // namespace

HttpClient::HttpClient(std::string_view address, std::uint16_t default_port) : port_(default_port) {
  std::string_view rest = address;
  if (rest.starts_with("http://")) rest.remove_prefix(std::string_view("http://").size());
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t colon = rest.find(':', rest.starts_with('[') ? rest.find(']') : 0);
  host_ = rest.substr(0, colon);
  bool usable = !host_.empty() && host_.find_first_of("/\\@?# \t\r\n") == std::string::npos;
  if (colon != std::string_view::npos) {
    const char* const end = rest.data() + rest.size();
    const auto [stop, error] = std::from_chars(rest.data() + colon + 1, end, port_);
    usable = usable && error == std::errc{} && stop == end && port_ != 0;
  }
  if (!usable) throw InputError("'{}' is no HTTP address; expected HOST or HOST:PORT", address);
}

HttpClient::Reply HttpClient::send(const Request& request, const std::stop_token& stop) const {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  const auto headers = own_curl_object(curl_slist_append(nullptr, "Accept: application/json"), curl_slist_free_all);
  const auto add_header = [&](const std::string& line) { curl_slist_append(headers.get(), line.c_str()); };
  const auto transfer = own_curl_object(curl_easy_init(), curl_easy_cleanup);
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(transfer.get(), option, value); };

  // The token goes to this server alone: past any proxy in the environment, and a redirect is not followed.
  set(CURLOPT_URL, fmt::format("http://{}{}", address(), request.target).c_str());
  set(CURLOPT_PROXY, "");
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_TIMEOUT, static_cast<long>(request.timeout.count()));
  // Signals are the program's, and a name server that hangs must not hold up the time limit or a stop.
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_QUICK_EXIT, 1L);
  if (!request.token.empty()) add_header("Authorization: Bearer " + request.token);
  if (request.method != "GET") {
    add_header("Content-Type: " + request.content_type);
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
  }
  set(CURLOPT_HTTPHEADER, headers.get());
  Reply reply;
  set(CURLOPT_WRITEFUNCTION, append_to_reply);
  set(CURLOPT_WRITEDATA, &reply.body);

  if (const CURLcode result = perform_until_stop(transfer.get(), stop); result != CURLE_OK) {
    throw IoError("cannot reach {}: {}", address(), cause_of_failed_request(result, request.timeout));
  }
  long status = 0;
  curl_easy_getinfo(transfer.get(), CURLINFO_RESPONSE_CODE, &status);
  reply.status = static_cast<int>(status);
  return reply;
}

std::string url_encoded(std::string_view text) {
  const std::string whole(text);
  return own_curl_object(curl_easy_escape(nullptr, whole.c_str(), static_cast<int>(whole.size())), curl_free).get();
}

}  // namespace ringstream
