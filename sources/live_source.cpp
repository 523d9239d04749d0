#include "sources/live_source.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "sources/eiger/detector_watch.hpp"
#include "sources/eiger/eiger_source.hpp"
#include "sources/folder/folder_source.hpp"
#include "sources/pva/pva_source.hpp"
#include "sources/series_settings.hpp"
#include "transport/source_settings.hpp"

namespace ringstream {
namespace {

struct LiveKind {
  /// How the `source` setting begins, and what follows that.
  std::string_view prefix;
  std::string_view rest;
  MakeLiveSource (*read)(const SettingsTable&);
  /// The settings that only this kind has.
  std::vector<SettingGroup> groups;
};

const std::vector<LiveKind>& live_kinds() {
  static const std::vector<LiveKind> kinds{
      {"tcp://", "HOST:PORT", read_eiger_source, {{"eiger", eiger_keys()}, {"detector", detector_keys()}}},
      {"ipc://", "PATH", read_eiger_source},
      {"folder:", "PATH", read_folder_source, {{"folder", folder_keys()}, {"inferred_series", inferred_series_keys()}}},
      {"pva://", "CHANNEL", read_pva_source, {{"pva", pva_keys()}}},
  };
  return kinds;
}

/// The relay and the recorder take only a socket.
std::span<const SettingKey> any_source_keys() {
  static const std::vector<SettingKey> keys = [] {
    std::vector<SettingKey> all = joined_keys({source_keys()});
    SettingKey& source = *std::ranges::find(all, "source", &SettingKey::name);
    source.value_name = "SOURCE";
    source.help = "A stream as tcp://HOST:PORT (9999 for Stream V1, 31001 for V2), folder:PATH or pva://CHANNEL";
    source.manual =
        "`tcp://HOST:PORT` for a detector's PUSH socket (port 9999 for V1, 31001 for V2) or a relay's copy, "
        "`folder:PATH` or `pva://CHANNEL`: see [Your detector](../index.md#your-detector)";
    return all;
  }();
  return keys;
}

}  // namespace

SourceMetrics::SourceMetrics(prometheus::Registry& registry) : registry_(registry) {
  // Each reason starts at 0, or an alert on its increase would miss the first.
  for (const char* reason : {"malformed", "truncated", "unsupported", "too_large"}) ignored_.Add({{"reason", reason}});
}

void SourceMetrics::message_received(std::size_t bytes, std::chrono::duration<double> parsing) {
  received_bytes_.Increment(static_cast<double>(bytes));
  parse_time_.Increment(parsing.count());
}

void SourceMetrics::message_ignored(std::string_view reason) {
  ignored_.Add({{"reason", std::string(reason)}}).Increment();
}

void SourceMetrics::frame_received(const Frame& frame) {
  received_.Increment();
  last_frame_.Set(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  std::size_t whole = 0;
  std::size_t sent = 0;
  for (const ChannelImage& image : frame.channels) {
    whole += image.format.frame_bytes();
    sent += image.chunk.size();
  }
  pixel_bytes_.Increment(static_cast<double>(whole));
  if (sent > 0) compression_.Set(static_cast<double>(whole) / static_cast<double>(sent));
}

std::span<const SettingGroup> live_source_groups() {
  static const std::vector<SettingGroup> groups = [] {
    std::vector<SettingGroup> all{{"source", any_source_keys()}};
    for (const LiveKind& kind : live_kinds()) all.insert(all.end(), kind.groups.begin(), kind.groups.end());
    return all;
  }();
  return groups;
}

MakeLiveSource read_live_source(const SettingsTable& settings) {
  const std::string source = settings.text("source").value_or("");
  std::vector<std::string> forms;
  for (const LiveKind& kind : live_kinds()) {
    if (source.starts_with(kind.prefix) && source != kind.prefix) return kind.read(settings);
    forms.push_back(fmt::format("{}{}", kind.prefix, kind.rest));
  }
  settings.refuse("source", fmt::format("one of {}", fmt::join(forms, ", ")));
}

}  // namespace ringstream
