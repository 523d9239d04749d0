#include "server/relay/relay_settings.hpp"

#include <unistd.h>

#include "server/setting_values.hpp"
#include "server/source/source_settings.hpp"

namespace ringstream {

std::span<const SettingKey> relay_keys() {
  static const std::vector<SettingKey> keys = [] {
    constexpr auto value = SettingKey::Kind::value;
    std::vector<SettingKey> all{
        {"writer", value, "ENDPOINT", "Where the file writer connects (default: tcp://127.0.0.1:9999)"},
        {"writer_links", value, "N", "The writer's connections. Any more get nothing (default: 1)"},
        {"buffer_size", value, "SIZE",
         "Memory for what the writer has yet to take (default: 4GiB, or a quarter of the memory if that is less)"},
        {"copy", value, "ENDPOINT", "Where `serve` connects (default: tcp://127.0.0.1:9998)"},
        {"copy_buffer_size", value, "SIZE", "Memory for images that `serve` has yet to take (default: 256MiB)"},
        {"start_buffer_size", value, "SIZE", "The same for starts and ends of series (default: 1GiB)"},
        {"http", value, "HOST:PORT", "Metrics and health (default: 127.0.0.1:8601)"},
        {"drain_timeout", value, "SECONDS", "Time at shutdown for delivering to the writer (default: 30)"},
        {"rescue", SettingKey::Kind::path, "DIR",
         "Where to save, as a recording, what the writer has not taken by then"},
    };
    all.insert(all.begin(), source_keys().begin(), source_keys().end());
    return all;
  }();
  return keys;
}

RelaySettings read_relay_settings(const SettingsTable& settings) {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  RelaySettings read{.source = read_source(settings),
                     .writer = read_tcp_output(settings, "writer").value_or("tcp://127.0.0.1:9999"),
                     .writer_links = static_cast<std::size_t>(settings.integer("writer_links", 1, 64).value_or(1)),
                     .buffer_bytes = read_size(settings, "buffer_size", default_buffer_bytes()),
                     .copy = read_tcp_output(settings, "copy").value_or("tcp://127.0.0.1:9998"),
                     .copy_buffer_bytes = read_size(settings, "copy_buffer_size", 256 * mebibyte),
                     .start_buffer_bytes = read_size(settings, "start_buffer_size", 1024 * mebibyte),
                     .drain_timeout = read_seconds(settings, "drain_timeout", 30, 3600),
                     .rescue_folder = settings.text("rescue")};
  const auto http = parse_http_address(settings.text("http").value_or("127.0.0.1:8601"));
  if (!http) settings.refuse("http", "HOST:PORT, as 127.0.0.1:8601");
  std::tie(read.http_host, read.http_port) = *http;

  std::error_code ignored;
  if (const auto& folder = read.rescue_folder;
      folder && (!std::filesystem::is_directory(*folder, ignored) || access(folder->c_str(), W_OK) != 0)) {
    settings.refuse("rescue", "a folder that can be written to");
  }
  return read;
}

}  // namespace ringstream
