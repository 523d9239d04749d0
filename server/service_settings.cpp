#include "server/service_settings.hpp"

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/memory_limit.hpp"
#include "server/series/series_tracker.hpp"
#include "settings/values.hpp"
#include "transport/rescue_folder.hpp"
#include "transport/source_settings.hpp"

namespace ringstream {
namespace {

/// Buffers fill only under overload, so one that is too large would show as a kill in the middle of a beamtime.
void require_buffers_to_fit(const SettingsTable& settings, const ServiceSettings& read) {
  // A further quarter is for frames that wait for earlier ones.
  const std::array<std::pair<std::string_view, std::size_t>, 3> buffers{
      {{"buffer_size", read.buffer_bytes + read.buffer_bytes / 4},
       {"subscriber_buffer_size", read.subscriber_buffer_bytes},
       {"lossless_buffer_size", read.lossless ? read.lossless_buffer_bytes : 0}}};
  std::size_t total = 0;
  for (const auto& buffer : buffers) total += buffer.second;
  if (total <= memory_limit()) return;
  const auto largest = std::ranges::max(buffers, {}, [](const auto& buffer) { return buffer.second; });
  settings.refuse(largest.first,
                  fmt::format("less: the buffers can take {} MiB together, and this process may use {} MiB",
                              total >> 20U, memory_limit() >> 20U));
}

std::vector<std::string> read_rescue_folders(const SettingsTable& settings) {
  std::vector<std::string> folders = default_rescue_folders();
  if (const auto first = read_rescue_folder(settings)) {
    std::erase(folders, *first);
    folders.insert(folders.begin(), *first);
  }
  return folders;
}

}  // namespace

std::span<const SettingKey> daemon_keys() {
  constexpr auto value = SettingKey::Kind::value;
  static const std::array keys{
      share_source_key(),
      SettingKey{"rescue", SettingKey::Kind::path, "DIR",
                 "Where to keep the messages taken from a source that turns out to be shared (default: "
                 "~/.local/state/ringstream/rescue)"},
      SettingKey{"links", value, "N", "Parallel connections to the source, 2 to 5 GB/s each (default: 1)"},
      SettingKey{"reorder_wait", value, "SECONDS", "How long to wait for an overtaken message (default: 0.25)"},
      SettingKey{"buffer_size", value, "SIZE",
                 "Memory for frames that wait (default: 4GiB, or a quarter of the memory if that is less)"},
      SettingKey{"overload", value, "shed|hold",
                 "When the buffer is full: drop frames and count them, or hold back the source (default: shed)"},
      SettingKey{"publish", value, "ENDPOINT", "Where subscribers connect (default: tcp://127.0.0.1:5600)"},
      SettingKey{"subscriber_buffer_size", value, "SIZE",
                 "Memory for a slow subscriber's backlog (default: 1GiB, or an eighth of the memory)"},
      SettingKey{"lossless", value, "ENDPOINT", "Where one consumer gets every result; it may hold back the service"},
      SettingKey{"lossless_buffer_size", value, "SIZE",
                 "Memory for what it has yet to take (default: 1GiB, or an eighth of the memory)"},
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
  const std::size_t default_backlog = std::min(std::size_t{1} << 30U, memory_limit() / 8);
  ServiceSettings read;
  read.source = read_source(settings);
  read.source.keeps_all_parts = false;
  read.source.may_be_shared = settings.boolean("share_source").value_or(false);
  read.source.is_service = !read.source.may_be_shared;
  read.rescue_folders = read_rescue_folders(settings);
  read.rescue_buffer_bytes = default_backlog / 2;
  read.links = static_cast<std::size_t>(settings.integer("links", 1, SeriesTracker::most_links).value_or(1));
  if (read.links > 1 && (read.source.subscribe || read.source.bind)) {
    settings.refuse("links", "1 with a source that is bound or a SUB socket");
  }
  read.reorder_wait = read_seconds(settings, "reorder_wait", 0.25, 60);
  read.buffer_bytes = read_size(settings, "buffer_size", default_buffer_bytes());
  read.overload = settings.choice("overload", {"shed", "hold"}).value_or(0) == 0 ? Overload::shed : Overload::hold;

  read.publish = bindable(settings.text("publish").value_or("tcp://127.0.0.1:5600"));
  if (!is_endpoint(read.publish, true)) settings.refuse("publish", "tcp://ADDRESS:PORT or ipc://PATH");
  read.subscriber_buffer_bytes = read_size(settings, "subscriber_buffer_size", default_backlog);
  read.lossless = read_tcp_output(settings, "lossless");
  read.lossless_buffer_bytes = read_size(settings, "lossless_buffer_size", default_backlog);
  require_buffers_to_fit(settings, read);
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
