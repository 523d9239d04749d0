#pragma once

#include <chrono>
#include <span>
#include <string>

#include "pipeline/pipeline.hpp"
#include "settings/table.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

/// The settings of the daemon itself, with the defaults filled in.
struct ServiceSettings {
  using Duration = std::chrono::steady_clock::duration;

  SourceOptions source;
  std::size_t links = 1;
  /// For what was taken from a source that may be shared. Never empty; each stands in for the one before it.
  std::vector<std::string> rescue_folders;
  /// For such messages that are not on the disk yet.
  std::size_t rescue_buffer_bytes = 0;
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

/// Throws `InputError`.
ServiceSettings read_service_settings(const SettingsTable& settings);

}  // namespace ringstream
