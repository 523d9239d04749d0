#include "settings/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/memory_limit.hpp"

namespace ringstream {
namespace {

/// "kB" is 1000 and "KiB" or "K" is 1024, in any case.
std::optional<double> bytes_in_unit(std::string unit) {
  std::erase(unit, ' ');
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit == "b") return 1;
  const std::size_t prefix = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string rest = unit.substr(1);
  if (!rest.empty() && rest != "b" && rest != "ib") return std::nullopt;
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(prefix + 1));
}

/// 0 for `*`.
std::optional<std::uint16_t> port_of(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  if (address.substr(colon + 1) == "*") return 0;
  std::uint16_t port = 0;
  const char* const end = address.data() + address.size();
  const auto [stop, error] = std::from_chars(address.data() + colon + 1, end, port);
  return error == std::errc{} && stop == end ? std::optional(port) : std::nullopt;
}

}  // namespace

double read_within(const SettingsTable& settings, std::string_view key, double otherwise, double least, double most) {
  const double value = settings.number(key).value_or(otherwise);
  if (value < least || value > most) settings.refuse(key, fmt::format("a number from {} to {}", least, most));
  return value;
}

std::chrono::steady_clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<std::chrono::steady_clock::duration>(std::chrono::duration<double>(seconds));
}

std::size_t default_buffer_bytes() { return std::min(std::size_t{4} << 30U, memory_limit() / 4); }

/// ZeroMQ itself would take port 99999 as 34463.
bool is_endpoint(std::string_view endpoint, bool any_port_allowed) {
  constexpr std::size_t scheme = std::string_view("tcp://").size();
  if (endpoint.starts_with("ipc://")) return endpoint.size() > scheme;
  if (!endpoint.starts_with("tcp://")) return false;
  const auto port = port_of(endpoint.substr(scheme));
  return port && (any_port_allowed || *port != 0);
}

std::string bindable(std::string endpoint) {
  constexpr std::string_view by_name = "tcp://localhost:";
  return endpoint.starts_with(by_name) ? endpoint.replace(0, by_name.size(), "tcp://127.0.0.1:") : endpoint;
}

std::optional<std::string> read_tcp_output(const SettingsTable& settings, std::string_view key) {
  auto endpoint = settings.text(key);
  if (endpoint && (!endpoint->starts_with("tcp://") || !is_endpoint(*endpoint, true))) {
    settings.refuse(key, "tcp://ADDRESS:PORT");
  }
  return endpoint;
}

std::chrono::steady_clock::duration read_seconds(const SettingsTable& settings, std::string_view key, double otherwise,
                                                 double most) {
  return duration_of(read_within(settings, key, otherwise, 0, most));
}

std::size_t read_size(const SettingsTable& settings, std::string_view key, std::size_t otherwise) {
  const auto text = settings.text(key);
  if (!text) return otherwise;
  double amount = 0;
  const char* const end = text->data() + text->size();
  const auto [unit, error] = std::from_chars(text->data(), end, amount);
  const double bytes = amount * bytes_in_unit({unit, end}).value_or(0);
  const bool usable = error == std::errc{} && bytes >= 1 && bytes < 1e15;
  if (!usable) settings.refuse(key, "a size with its unit, as 500MB or 4GiB");
  return static_cast<std::size_t>(bytes);
}

std::optional<std::pair<std::string, std::uint16_t>> parse_http_address(const std::string& address) {
  const auto port = port_of(address);
  if (!port || address.find_first_of("/, ") != std::string::npos) return std::nullopt;
  std::string host = address.substr(0, address.rfind(':'));
  if (host == "*") host = "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";
  return std::pair(host, *port);
}

}  // namespace ringstream
