#include "server/service_settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/errors.hpp"
#include "server/series/series_tracker.hpp"
#include "server/source/source_settings.hpp"

namespace ringstream {
namespace {

constexpr std::size_t gibibyte = std::size_t{1} << 30U;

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

double read_within(const SettingsTable& settings, std::string_view key, double otherwise, double least, double most) {
  const double value = settings.number(key).value_or(otherwise);
  if (value < least || value > most) settings.refuse(key, fmt::format("a number from {} to {}", least, most));
  return value;
}

ServiceSettings::Duration duration_of(double seconds) {
  return std::chrono::duration_cast<ServiceSettings::Duration>(std::chrono::duration<double>(seconds));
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

std::size_t default_buffer_bytes() {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(4 * gibibyte, memory / 4);
}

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

ServiceSettings::Duration read_seconds(const SettingsTable& settings, std::string_view key, double otherwise,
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

std::span<const SettingKey> daemon_keys() {
  constexpr auto value = SettingKey::Kind::value;
  static constexpr std::array keys{
      SettingKey{"links", value, "N", "Parallel connections to the source, 2 to 5 GB/s each (default: 1)"},
      SettingKey{"receiver", value, "direct|libzmq",
                 "direct reads a PUSH source over TCP straight into the engine's memory (default: direct)"},
      SettingKey{"reorder_wait", value, "SECONDS", "How long to wait for an overtaken message (default: 0.25)"},
      SettingKey{"buffer_size", value, "SIZE",
                 "Memory for frames that wait (default: 4GiB, or a quarter of the memory if that is less)"},
      SettingKey{"overload", value, "shed|hold",
                 "When the buffer is full: drop frames and count them, or hold back the source (default: shed)"},
      SettingKey{"publish", value, "ENDPOINT", "Where subscribers connect (default: tcp://127.0.0.1:5600)"},
      SettingKey{"subscriber_buffer_size", value, "SIZE", "Memory for a slow subscriber's backlog (default: 1GiB)"},
      SettingKey{"lossless", value, "ENDPOINT", "Where one consumer gets every result; it may hold back the service"},
      SettingKey{"lossless_buffer_size", value, "SIZE", "Memory for what it has yet to take (default: 1GiB)"},
      SettingKey{"live_rate", value, "HZ", "Most messages a second on each live/ topic (default: 30)"},
      SettingKey{"http", value, "HOST:PORT", "The live view, control, metrics and health (default: 127.0.0.1:8600)"},
      SettingKey{"require_device", SettingKey::Kind::boolean, "", "Refuse to start with the device left to auto"},
      SettingKey{"drain_timeout", value, "SECONDS", "Time at shutdown for reducing what has arrived (default: 5)"},
      SettingKey{"on_engine_failure", value, "cpu|exit",
                 "When the GPU fails: go on with the CPU, or finish on it and exit with status 1 (default: cpu)"},
      SettingKey{"hang_timeout", value, "SECONDS",
                 "A batch that takes longer is a failure of the engine; 0 means no limit (default: 60)"},
  };
  return keys;
}

ServiceSettings read_service_settings(const SettingsTable& settings) {
  if (settings.boolean("require_device").value_or(false) && settings.text("device").value_or("auto") == "auto") {
    throw InputError("{} is set, so device must be cuda, cuda:N or cpu; auto could fall back to the CPU",
                     settings.where("require_device"));
  }
  ServiceSettings read;
  read.source = read_source(settings);
  read.links = static_cast<std::size_t>(settings.integer("links", 1, SeriesTracker::most_links).value_or(1));
  if (read.links > 1 && (read.source.subscribe || read.source.bind)) {
    settings.refuse("links", "1 with a source that is bound or a SUB socket");
  }
  read.receives_directly = settings.choice("receiver", {"direct", "libzmq"}).value_or(0) == 0;
  read.reorder_wait = read_seconds(settings, "reorder_wait", 0.25, 60);
  read.buffer_bytes = read_size(settings, "buffer_size", default_buffer_bytes());
  read.overload = settings.choice("overload", {"shed", "hold"}).value_or(0) == 0 ? Overload::shed : Overload::hold;

  read.publish = bindable(settings.text("publish").value_or("tcp://127.0.0.1:5600"));
  if (!is_endpoint(read.publish, true)) settings.refuse("publish", "tcp://ADDRESS:PORT or ipc://PATH");
  read.subscriber_buffer_bytes = read_size(settings, "subscriber_buffer_size", gibibyte);
  read.lossless = read_tcp_output(settings, "lossless");
  read.lossless_buffer_bytes = read_size(settings, "lossless_buffer_size", gibibyte);
  read.live_interval = duration_of(1 / read_within(settings, "live_rate", 30, 0.01, 1000));

  const auto http = parse_http_address(settings.text("http").value_or("127.0.0.1:8600"));
  if (!http) settings.refuse("http", "HOST:PORT, as 127.0.0.1:8600");
  std::tie(read.http_host, read.http_port) = *http;
  read.drain_timeout = read_seconds(settings, "drain_timeout", 5, 3600);
  read.hang_timeout = read_seconds(settings, "hang_timeout", 60, 86400);
  read.exit_on_engine_failure = settings.choice("on_engine_failure", {"cpu", "exit"}).value_or(0) == 1;
  return read;
}

}  // namespace ringstream
