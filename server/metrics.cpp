#include "server/metrics.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace ringstream {

Metrics::Metrics(std::string detector, std::size_t buffer_bytes) : detector_(std::move(detector)) {
  buffer_capacity_.Set(static_cast<double>(buffer_bytes));
}

Metrics::Counters& Metrics::counters(const std::string& name, const std::string& help,
                                     const std::vector<const char*>& values, const std::string& label) {
  Counters& family = prometheus::BuildCounter().Name("ringstream_" + name).Help(help).Register(registry_);
  for (const char* value : values) family.Add({{label, value}});
  return family;
}

Metrics::Histogram& Metrics::histogram(const std::string& name, const std::string& help,
                                       const std::vector<double>& buckets) {
  return prometheus::BuildHistogram().Name("ringstream_" + name).Help(help).Register(registry_).Add({}, buckets);
}

void Metrics::begin(const SeriesStart& start) {
  series_open_.Set(1);
  doubts_.clear();
  if (start.joined_late) {
    joined_late_.Increment();
    const auto has_mask = [](const ChannelHeader& channel) { return channel.mask != nullptr; };
    log::warning("{} {} was joined late, so the detector's {} unknown", series_word(detector_), start.id.series,
                 std::ranges::any_of(start.header->channels, has_mask) ? "settings are" : "mask and settings are");
  } else {
    log::info("{} {} started{}", series_word(detector_), start.id.series,
              start.expected ? fmt::format(": {} frames", *start.expected) : "");
  }
}

void Metrics::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& result : patterns) {
    for (const auto& doubt : result.doubts) {
      if (doubts_.insert(doubt.first).second) doubted_.Add({{"kind", doubt.first}}).Increment();
    }
  }
}

void Metrics::end(SeriesEnd& end) {
  series_open_.Set(0);
  for (const auto& doubt : end.doubts) {
    if (doubts_.insert(doubt.first).second) doubted_.Add({{"kind", doubt.first}}).Increment();
  }
  series_.Add({{"reason", end.reason}}).Increment();
  if (end.expected && !end.complete) incomplete_.Increment();
  const FrameCounts& counts = end.counts;
  const bool lossless = end.expected ? end.complete : counts.reduced == counts.received && counts.missing == 0;
  log::write(
      lossless && end.uncorrected == 0 ? log::Level::info : log::Level::warning,
      fmt::format(
          "{} {} closed ({}): {}{} reduced, {} rejected, {} dropped, {} missing{}", series_word(detector_),
          end.id.series, end.reason, counts.reduced, end.expected ? fmt::format(" of {}", *end.expected) : "",
          counts.rejected, counts.dropped, counts.missing,
          end.uncorrected > 0 ? fmt::format(", {} NaN for want of an operator's correction", end.uncorrected) : ""));
}

void Metrics::batch_reduced(std::size_t frames, Seconds took) {
  batch_frames_.Observe(static_cast<double>(frames));
  batch_time_.Observe(took.count());
}

void Metrics::frames_published(std::span<const Arrival> arrivals) {
  const auto now = std::chrono::steady_clock::now();
  for (const Arrival& arrival : arrivals) latency_.Observe(Seconds(now - arrival.time).count());
}

void Metrics::frames_delivered(std::size_t frames, Seconds took) {
  output_time_.Observe(took.count());
  reduced_.Increment(static_cast<double>(frames));
}

void Metrics::frames_lost(LostFrame::Kind kind, std::string_view reason, std::uint64_t count) {
  const bool dropped = kind == LostFrame::Kind::dropped;
  (dropped ? dropped_ : rejected_).Add({{"reason", std::string(reason)}}).Increment(static_cast<double>(count));
  (dropped ? dropped_frames_ : rejected_frames_) += count;
  if (dropped) last_drop_ = std::chrono::steady_clock::now();
}

FrameCounts Metrics::counts() const {
  FrameCounts counts{.reduced = static_cast<std::uint64_t>(reduced_.Value()),
                     .rejected = rejected_frames_,
                     .dropped = dropped_frames_,
                     .missing = static_cast<std::uint64_t>(missing_.Value())};
  counts.received = counts.reduced + counts.rejected + counts.dropped;
  return counts;
}

bool Metrics::dropped_lately() const {
  return dropped_frames_ > 0 && std::chrono::steady_clock::now() - last_drop_.load() < std::chrono::seconds(1);
}

std::vector<prometheus::MetricFamily> Metrics::collect(const PipelineState& pipeline) {
  plan_failed_.Set(pipeline.plan_error ? 1 : 0);
  buffer_bytes_.Set(static_cast<double>(pipeline.buffered_bytes));
  buffer_frames_.Set(static_cast<double>(pipeline.buffered_frames));
  engine_degraded_.Set(pipeline.engine_error ? 1 : 0);
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  if (detector_.empty()) return families;
  for (prometheus::MetricFamily& family : families) {
    for (prometheus::ClientMetric& metric : family.metric) metric.label.push_back({"detector", detector_});
  }
  return families;
}

}  // namespace ringstream
