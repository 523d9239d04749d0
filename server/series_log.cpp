#include "server/series_log.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace ringstream {

void SeriesLog::begin(const SeriesStart& start) {
  metrics_.series_began(start.joined_late);
  doubts_.clear();
  if (start.joined_late) {
    const auto has_mask = [](const ChannelHeader& channel) { return channel.mask != nullptr; };
    log::warning("series {} was joined late, so the detector's {} unknown", start.id.series,
                 std::ranges::any_of(start.header->channels, has_mask) ? "settings are" : "mask and settings are");
  } else {
    log::info("series {} started{}", start.id.series,
              start.expected ? fmt::format(": {} frames", *start.expected) : "");
  }
}

void SeriesLog::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& result : patterns) {
    for (const auto& doubt : result.doubts) {
      if (doubts_.insert(doubt.first).second) metrics_.series_doubted(doubt.first);
    }
  }
}

void SeriesLog::end(SeriesEnd& end) {
  metrics_.series_ended(end);
  const FrameCounts& counts = end.counts;
  const bool lossless = end.expected ? end.complete : counts.reduced == counts.received && counts.missing == 0;
  log::write(
      lossless && end.uncorrected == 0 ? log::Level::info : log::Level::warning,
      fmt::format(
          "series {} closed ({}): {}{} reduced, {} rejected, {} dropped, {} missing{}", end.id.series, end.reason,
          counts.reduced, end.expected ? fmt::format(" of {}", *end.expected) : "", counts.rejected, counts.dropped,
          counts.missing,
          end.uncorrected > 0 ? fmt::format(", {} NaN for want of an operator's correction", end.uncorrected) : ""));
}

}  // namespace ringstream
