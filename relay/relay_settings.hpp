#pragma once

#include <chrono>
#include <span>
#include <string>

#include "settings/table.hpp"
#include "transport/source_socket.hpp"

namespace ringstream {

/// With the defaults filled in.
struct RelaySettings {
  SourceOptions source;
  std::size_t links = 1;
  std::chrono::steady_clock::duration reorder_wait{};
  std::string writer;
  std::size_t writer_links = 1;
  std::size_t buffer_bytes = 0;
  /// For messages that wait for one on another link. 0 with one link.
  std::size_t reorder_bytes = 0;
  std::string copy;
  std::size_t copy_buffer_bytes = 0;
  /// For a service on this machine. 0 if none is to be shared.
  std::size_t shared_bytes = 0;
  std::size_t start_buffer_bytes = 0;
  std::optional<std::string> spill_folder;
  std::size_t spill_bytes = 0;
  std::chrono::steady_clock::duration spill_timeout{};
  std::string http_host;
  std::uint16_t http_port = 0;
  std::chrono::steady_clock::duration drain_timeout{};
  /// To be tried in turn. Never empty.
  std::vector<std::string> rescue_folders;
};

std::span<const SettingKey> relay_keys();

/// Throws `InputError`.
RelaySettings read_relay_settings(const SettingsTable& settings);

}  // namespace ringstream
