#pragma once

#include <chrono>
#include <span>
#include <string>

#include "pipeline/pipeline.hpp"
#include "pipeline/settings/table.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

/// The settings of the daemon itself, with the defaults filled in.
struct ServiceSettings {
  using Duration = std::chrono::steady_clock::duration;

  SourceOptions source;
  std::size_t links = 1;
  bool receives_directly = true;
  Duration reorder_wait{};
  std::size_t buffer_bytes = 0;
  Overload overload = Overload::shed;
  std::string publish;
  std::size_t subscriber_buffer_bytes = 0;
  std::optional<std::string> lossless;
  std::size_t lossless_buffer_bytes = 0;
  Duration live_interval{};
  std::string http_host;
  /// 0 means any free one.
  std::uint16_t http_port = 0;
  Duration drain_timeout{};
  Duration hang_timeout{};
  bool exit_on_engine_failure = false;
};

std::span<const SettingKey> daemon_keys();

/// The host and port to bind for "HOST:PORT", if it is that.
std::optional<std::pair<std::string, std::uint16_t>> parse_http_address(const std::string& address);

/// Whether it is "tcp://HOST:PORT" or "ipc://PATH".
bool is_endpoint(std::string_view endpoint, bool any_port_allowed);
/// With an address for "localhost": ZeroMQ binds to addresses and interfaces, not to host names.
std::string bindable(std::string endpoint);
/// An address to bind, if the key is set. Throws `InputError`.
std::optional<std::string> read_tcp_output(const SettingsTable& settings, std::string_view key);

/// From 0 to `most`. Throws `InputError`.
ServiceSettings::Duration read_seconds(const SettingsTable& settings, std::string_view key, double otherwise,
                                       double most);

std::size_t default_buffer_bytes();
/// In bytes, from "500MB" or "4GiB". Throws `InputError`.
std::size_t read_size(const SettingsTable& settings, std::string_view key, std::size_t otherwise);

/// Throws `InputError`.
ServiceSettings read_service_settings(const SettingsTable& settings);

}  // namespace ringstream
