#include "relay/relay_settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/errors.hpp"
#include "core/memory_limit.hpp"
#include "relay/api_settings.hpp"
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
std::size_t memory_beyond_buffers(const RelaySettings& settings) {
  const std::size_t bytes =
      settings.buffer_bytes + settings.reorder_bytes + settings.copy_buffer_bytes + settings.start_buffer_bytes;
  if (bytes <= memory_limit()) return memory_limit() - bytes;
  throw InputError(
      "--buffer-size, --copy-buffer-size and --start-buffer-size add up to {} MiB{}, but the relay may use only {} MiB",
      bytes >> 20U, settings.reorder_bytes > 0 ? " with the quarter of --buffer-size that several --links add" : "",
      memory_limit() >> 20U);
}

}  // namespace

std::span<const SettingKey> relay_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "links", .kind = integer, .value_name = "N",
       .help = "Parallel connections to the source, 2 to 5 GB/s each", .preset = "1", .bounds = {1, 64},
       .manual = "Connections to the source, whose messages are [put back in order](relay.md#several-links)"},
      {.name = "reorder_wait", .kind = number, .value_name = "SECONDS",
       .help = "With several links, how long one must be silent to be taken for empty", .preset = "1",
       .bounds = {0, 60}, .unit = "seconds"},
      {.name = "writer", .kind = value, .value_name = "ENDPOINT", .help = "Where the file writer connects",
       .preset = "tcp://127.0.0.1:9999", .manual = "Where the writer's PULL socket connects: `tcp://ADDRESS:PORT`"},
      {.name = "writer_links", .kind = integer, .value_name = "N",
       .help = "The writer's connections. Any more get nothing", .preset = "1", .bounds = {1, 64},
       .manual = "The writer's connections, among which messages are dealt as a detector deals them"},
      {.name = "buffer_size", .kind = size, .value_name = "SIZE", .help = "Memory for what the writer has yet to take",
       .preset = "4GiB", .memory_divisor = 4},
      {.name = "copy", .kind = value, .value_name = "ENDPOINT",
       .help = "Where `serve` connects, with any number of links", .preset = "tcp://127.0.0.1:9998"},
      {.name = "copy_buffer_size", .kind = size, .value_name = "SIZE",
       .help = "Memory for images that `serve` has yet to take", .preset = "256MiB", .memory_divisor = 16},
      {.name = "copy_through", .kind = choice, .value_name = "memory|tcp",
       .help = "How images reach a service on this machine", .preset = "memory",
       .manual = "How images reach a service on this machine: [in shared memory](relay.md#shared-memory), or as any other"},
      {.name = "start_buffer_size", .kind = size, .value_name = "SIZE",
       .help = "Memory for starts and ends that `serve` has yet to take", .preset = "1GiB", .memory_divisor = 8},
      {.name = "spill", .kind = path, .value_name = "DIR", .help = "Where further starts and ends wait",
       .if_unset = "the first on a disk of a given --rescue, $TMPDIR and /var/tmp"},
      {.name = "spill_size", .kind = size, .value_name = "SIZE", .help = "The most that they take there",
       .preset = "64GiB"},
      {.name = "spill_timeout", .kind = number, .value_name = "SECONDS",
       .help = "Give them up if that disk hangs for this long", .preset = "120", .bounds = {0, 86400},
       .unit = "seconds"},
      {.name = "http", .kind = value, .value_name = "HOST:PORT", .help = "Metrics and health",
       .preset = "127.0.0.1:8601"},
      {.name = "drain_timeout", .kind = number, .value_name = "SECONDS",
       .help = "Time at shutdown for delivering to the writer", .preset = "30", .bounds = {0, 3600}, .unit = "seconds"},
      {.name = "rescue", .kind = path, .value_name = "DIR", .help = "Where to save what the writer does not get",
       .if_unset = "~/.local/state/ringstream/rescue",
       .manual = "Where to [save](relay.md#the-rescue-folder) what the writer does not get"},
  };
  // clang-format on
  static const std::vector<SettingKey> keys = joined_keys({source_keys(), own, relay_api_keys()});
  return keys;
}

RelaySettings read_relay_settings(const SettingsTable& settings) {
  using Duration = std::chrono::steady_clock::duration;
  RelaySettings read{.source = read_source(settings),
                     .links = settings.get<std::size_t>("links"),
                     .reorder_wait = settings.get<Duration>("reorder_wait"),
                     .writer = read_tcp_output(settings, "writer").value(),
                     .writer_links = settings.get<std::size_t>("writer_links"),
                     .buffer_bytes = settings.get<std::size_t>("buffer_size"),
                     .copy = read_tcp_output(settings, "copy").value(),
                     .copy_buffer_bytes = settings.get<std::size_t>("copy_buffer_size"),
                     .start_buffer_bytes = settings.get<std::size_t>("start_buffer_size"),
                     .spill_folder = read_writable_folder(settings, "spill"),
                     .spill_bytes = settings.get<std::size_t>("spill_size"),
                     .spill_timeout = settings.get<Duration>("spill_timeout"),
                     .drain_timeout = settings.get<Duration>("drain_timeout"),
                     .rescue_folders = read_relay_rescue_folders(settings)};
  if (read.links > 1 && (read.source.subscribe || read.source.bind)) {
    settings.refuse("links", "1 with a source that is bound or a SUB socket");
  }
  if (read.links > 1) read.reorder_bytes = read.buffer_bytes / 4;
  const std::size_t spare_bytes = memory_beyond_buffers(read);
  // libzmq chooses the memory that it receives into.
  if (settings.get<std::string>("copy_through") == "memory" && !read.source.through_libzmq) {
    constexpr std::size_t mebibyte = std::size_t{1} << 20U;
    read.shared_bytes = std::min(2 * read.copy_buffer_bytes, spare_bytes / 2) / mebibyte * mebibyte;
  }
  if (!read.spill_folder) read.spill_folder = default_spill_folder(settings.text("rescue"));
  std::tie(read.http_host, read.http_port) = read_http_address(settings);
  return read;
}

}  // namespace ringstream
