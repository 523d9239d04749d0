#include "server/series_log.hpp"

#include "core/log.hpp"

namespace ringstream {

void SeriesLog::begin(const SeriesStart& start) {
  metrics_.series_began(start.joined_late);
  if (start.joined_late) {
    log::warning("series {} was joined late, so the detector's {} unknown", start.id.series,
                 start.header->channels.empty() ? "mask and settings are" : "settings are");
  } else {
    log::info("series {} started{}", start.id.series,
              start.expected ? fmt::format(": {} frames", *start.expected) : "");
  }
}

void SeriesLog::end(SeriesEnd& end) {
  metrics_.series_ended(end);
  const FrameCounts& counts = end.counts;
  const bool lossless = end.expected ? end.complete : counts.reduced == counts.received && counts.missing == 0;
  log::write(lossless ? log::Level::info : log::Level::warning,
             fmt::format("series {} closed ({}): {}{} reduced, {} rejected, {} dropped, {} missing", end.id.series,
                         end.reason, counts.reduced, end.expected ? fmt::format(" of {}", *end.expected) : "",
                         counts.rejected, counts.dropped, counts.missing));
}

}  // namespace ringstream
