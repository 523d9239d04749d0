#pragma once

#include <string>
#include <string_view>

namespace ringstream {

// Every topic ends in a slash, so that subscribing to one name never brings in a longer one.
inline constexpr std::string_view series_start_topic = "series/start/";
inline constexpr std::string_view series_end_topic = "series/end/";
inline constexpr std::string_view status_topic = "status/";
inline constexpr std::string_view pattern_topic_prefix = "pattern/";
inline constexpr std::string_view live_topic_prefix = "live/";

/// Every frame of a reduction.
inline std::string pattern_topic(std::string_view name) {
  return std::string(pattern_topic_prefix).append(name).append("/");
}

/// The newest frame of a reduction, at screen rate.
inline std::string live_topic(std::string_view name) { return std::string(live_topic_prefix).append(name).append("/"); }

constexpr bool is_pattern_topic(std::string_view topic) { return topic.starts_with(pattern_topic_prefix); }
constexpr bool is_live_topic(std::string_view topic) { return topic.starts_with(live_topic_prefix); }

}  // namespace ringstream
