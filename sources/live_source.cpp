#include "sources/live_source.hpp"

#include "sources/eiger/detector_watch.hpp"
#include "sources/eiger/eiger_source.hpp"
#include "transport/source_settings.hpp"

namespace ringstream {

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
  static const SettingGroup groups[] = {
      {"source", source_keys()}, {"eiger", eiger_keys()}, {"detector", detector_keys()}};
  return groups;
}

MakeLiveSource read_live_source(const SettingsTable& settings) { return read_eiger_source(settings); }

}  // namespace ringstream
