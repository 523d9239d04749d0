#pragma once

#include <chrono>
#include <span>
#include <string>

#include "pipeline/pipeline.hpp"
#include "settings/table.hpp"
#include "sources/live_source.hpp"

namespace ringstream {

/// The settings of the daemon itself, with the defaults filled in.
struct ServiceSettings {
  using Duration = std::chrono::steady_clock::duration;

  MakeLiveSource make_source;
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

/// Throws `InputError`.
ServiceSettings read_service_settings(const SettingsTable& settings);

}  // namespace ringstream
