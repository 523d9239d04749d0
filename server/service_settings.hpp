#pragma once

#include <chrono>
#include <span>
#include <string>

#include "pipeline/pipeline.hpp"
#include "pipeline/settings/table.hpp"

namespace ringstream {

/// The settings of the daemon itself, with the defaults filled in.
struct ServiceSettings {
  using Duration = std::chrono::steady_clock::duration;

  std::string source;
  std::size_t links = 1;
  Duration reorder_wait{};
  std::size_t buffer_bytes = 0;
  Overload overload = Overload::shed;
  std::string publish;
  std::size_t subscriber_buffer_bytes = 0;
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

/// In bytes, from "500MB" or "4GiB". Throws `InputError`.
std::size_t read_size(const SettingsTable& settings, std::string_view key, std::size_t otherwise);

/// Throws `InputError`.
ServiceSettings read_service_settings(const SettingsTable& settings);

}  // namespace ringstream
