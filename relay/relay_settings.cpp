#include "relay/relay_settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/errors.hpp"
#include "core/memory_limit.hpp"
#include "relay/spill_file.hpp"
#include "settings/values.hpp"
#include "transport/rescue_folder.hpp"
#include "transport/source_settings.hpp"

namespace ringstream {
namespace {

bool is_writable_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) && access(path.c_str(), W_OK) == 0;
}

std::optional<std::string> read_writable_folder(const SettingsTable& settings, std::string_view key) {
  auto folder = settings.text(key);
  if (folder && !is_writable_folder(*folder)) settings.refuse(key, "a folder that can be written to");
  return folder;
}

/// Not one in memory, which would count against the limit that the writer's buffer lives under.
std::optional<std::string> default_spill_folder(const std::optional<std::string>& rescue_folder) {
  const char* const temporary = secure_getenv("TMPDIR");
  for (const std::string& folder :
       {rescue_folder.value_or(""), std::string(temporary == nullptr ? "" : temporary), std::string("/var/tmp")}) {
    if (is_writable_folder(folder) && !folder_is_in_memory(folder)) return folder;
  }
  return std::nullopt;
}

std::vector<std::string> read_relay_rescue_folders(const SettingsTable& settings) {
  const std::optional<std::string> first = read_rescue_folder(settings);
  if (!first) throw InputError("there is no folder for what the writer does not take; name one with --rescue");
  if (settings.has("rescue")) return {*first};
  // A home folder may be full when it is needed.
  std::vector<std::string> folders = default_rescue_folders();
  folders.erase(folders.begin(), std::ranges::find(folders, *first));
  return folders;
}

/// A relay that the kernel kills for its memory loses all that it holds.
void require_memory_for_buffers(const RelaySettings& settings) {
  const std::size_t bytes = settings.buffer_bytes + settings.copy_buffer_bytes + settings.start_buffer_bytes;
  if (bytes <= memory_limit()) return;
  throw InputError(
      "--buffer-size, --copy-buffer-size and --start-buffer-size add up to {} MiB, but the relay may use only {} MiB",
      bytes >> 20U, memory_limit() >> 20U);
}

}  // namespace

std::span<const SettingKey> relay_keys() {
  static const std::vector<SettingKey> keys = [] {
    constexpr auto value = SettingKey::Kind::value;
    std::vector<SettingKey> all{
        {"writer", value, "ENDPOINT", "Where the file writer connects (default: tcp://127.0.0.1:9999)"},
        {"writer_links", value, "N", "The writer's connections. Any more get nothing (default: 1)"},
        {"buffer_size", value, "SIZE",
         "Memory for what the writer has yet to take (default: 4GiB, or a quarter of the memory if that is less)"},
        {"copy", value, "ENDPOINT", "Where `serve` connects (default: tcp://127.0.0.1:9998)"},
        {"copy_buffer_size", value, "SIZE",
         "Memory for images that `serve` has yet to take (default: 256MiB, or 1/16 of the memory)"},
        {"start_buffer_size", value, "SIZE",
         "The same for starts and ends of series (default: 1GiB, or 1/8 of the memory)"},
        {"spill", SettingKey::Kind::path, "DIR",
         "Where further starts and ends wait (default: that of --rescue, $TMPDIR or /var/tmp)"},
        {"spill_size", value, "SIZE", "The most that they take there (default: 64GiB)"},
        {"spill_timeout", value, "SECONDS", "Give them up if that disk hangs for this long (default: 120)"},
        {"http", value, "HOST:PORT", "Metrics and health (default: 127.0.0.1:8601)"},
        {"drain_timeout", value, "SECONDS", "Time at shutdown for delivering to the writer (default: 30)"},
        {"rescue", SettingKey::Kind::path, "DIR",
         "Where to save what the writer does not get (default: ~/.local/state/ringstream/rescue)"},
    };
    all.insert(all.begin(), source_keys().begin(), source_keys().end());
    return all;
  }();
  return keys;
}

RelaySettings read_relay_settings(const SettingsTable& settings) {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  RelaySettings read{
      .source = read_source(settings),
      .writer = read_tcp_output(settings, "writer").value_or("tcp://127.0.0.1:9999"),
      .writer_links = static_cast<std::size_t>(settings.integer("writer_links", 1, 64).value_or(1)),
      .buffer_bytes = read_size(settings, "buffer_size", default_buffer_bytes()),
      .copy = read_tcp_output(settings, "copy").value_or("tcp://127.0.0.1:9998"),
      .copy_buffer_bytes = read_size(settings, "copy_buffer_size", std::min(256 * mebibyte, memory_limit() / 16)),
      .start_buffer_bytes = read_size(settings, "start_buffer_size", std::min(1024 * mebibyte, memory_limit() / 8)),
      .spill_folder = read_writable_folder(settings, "spill"),
      .spill_bytes = read_size(settings, "spill_size", 65536 * mebibyte),
      .spill_timeout = read_seconds(settings, "spill_timeout", 120, 86400),
      .drain_timeout = read_seconds(settings, "drain_timeout", 30, 3600),
      .rescue_folders = read_relay_rescue_folders(settings)};
  require_memory_for_buffers(read);
  if (!read.spill_folder) read.spill_folder = default_spill_folder(settings.text("rescue"));
  const auto http = parse_http_address(settings.text("http").value_or("127.0.0.1:8601"));
  if (!http) settings.refuse("http", "HOST:PORT, as 127.0.0.1:8601");
  std::tie(read.http_host, read.http_port) = *http;
  return read;
}

}  // namespace ringstream
