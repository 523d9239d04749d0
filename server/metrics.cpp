#include "server/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <atomic>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/version.hpp"

namespace ringstream {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Histogram::BucketBoundaries duration_buckets() {
  return {1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10};
}

void count_up(Counter& counter, std::uint64_t amount) { counter.Increment(static_cast<double>(amount)); }

}  // namespace

struct Metrics::Instruments {
  prometheus::Registry registry;

  Family<Counter>& counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("ringstream_" + name).Help(help).Register(registry);
  }
  Family<Gauge>& gauges(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name("ringstream_" + name).Help(help).Register(registry);
  }
  Counter& counter(const std::string& name, const std::string& help) { return counters(name, help).Add({}); }
  Gauge& gauge(const std::string& name, const std::string& help) { return gauges(name, help).Add({}); }
  Histogram& histogram(const std::string& name, const std::string& help,
                       const Histogram::BucketBoundaries& buckets = duration_buckets()) {
    return prometheus::BuildHistogram().Name("ringstream_" + name).Help(help).Register(registry).Add({}, buckets);
  }
  /// Each reason starts at 0, or an alert on its increase would miss the first.
  Family<Counter>& by_reason(const std::string& name, const std::string& help,
                             std::initializer_list<const char*> reasons) {
    Family<Counter>& family = counters(name, help);
    for (const char* reason : reasons) family.Add({{"reason", reason}});
    return family;
  }

  Counter& reduced = counter("frames_reduced_total", "Frames reduced and published.");
  Family<Counter>& rejected = by_reason(
      "frames_rejected_total", "Images that could not be used.",
      {"malformed", "truncated", "unsupported", "too_large", "wrong_size", "bad_block_size", "corrupt", "wrong_shape",
       "missing_channel", "negative_counts", "no_plan", "stale", "duplicate", "late", "out_of_range", "engine_error"});
  Family<Counter>& dropped =
      by_reason("frames_dropped_total", "Frames shed for lack of room or time.", {"overload", "shutdown"});
  Counter& missing = counter("frames_missing_total", "Frame numbers that the source skipped.");
  Histogram& latency = histogram("frame_latency_seconds", "Time from a frame's arrival to its publication.");

  Family<Counter>& series = by_reason("series_total", "Series that have ended.", {"end", "superseded", "shutdown"});
  Counter& incomplete = counter("series_incomplete_total", "Series that ended without all their announced frames.");
  Counter& joined_late = counter("series_joined_late_total", "Series whose start did not come.");
  Family<Counter>& doubted = counters("series_doubted_total", "Series whose results carry a doubt of that kind.");
  Gauge& series_open = gauge("series_open", "1 while a series is open.");

  Gauge& buffer_capacity = gauge("buffer_capacity_bytes", "The size of the frame buffer.");
  Gauge& buffer_bytes = gauge("buffer_used_bytes", "Compressed frames that wait or are being reduced.");
  Gauge& buffer_frames = gauge("buffer_frames", "Frames that wait or are being reduced.");
  Histogram& batch_frames = histogram("batch_frames", "Frames in a batch.", {1, 2, 4, 8, 16, 32, 64, 128, 256, 512});
  Histogram& wait_time = histogram("batch_wait_seconds", "Time from the arrival of a batch's first frame to its turn.");
  Histogram& batch_time = histogram("batch_reduce_seconds", "Time that the engine took for a batch.");
  Histogram& output_time = histogram("batch_output_seconds", "Time to post-process, save and publish a batch.");
  Histogram& plan_time = histogram("plan_build_seconds", "Time to build a plan.", {0.01, 0.1, 0.25, 0.5, 1, 2, 5, 20});
  Counter& engine_failures = counter("engine_failures_total", "Errors of the chosen engine.");
  Gauge& engine_degraded = gauge("engine_degraded", "1 while the CPU stands in for a failed engine.");
  Gauge& gpu_used = gauge("gpu_memory_used_bytes", "Memory in use on the GPU, by any process; 0 without one.");
  Gauge& gpu_total = gauge("gpu_memory_capacity_bytes", "The GPU's memory; 0 without one.");
  Gauge& plan_failed = gauge("plan_failed", "1 while the settings do not fit the newest series.");
  Gauge& config = gauge("config_revision", "The revision of the settings.");

  Counter& published = counter("published_messages_total", "Messages published, on all topics.");
  Counter& published_bytes = counter("published_bytes_total", "Bytes published, on all topics.");
  Gauge& subscribers = gauge("subscribers", "Connections to the publishing socket.");
  Gauge& backlog = gauge("subscriber_backlog_bytes", "What the slowest subscriber has yet to take.");

  std::atomic<std::uint64_t> rejected_frames = 0;
  std::atomic<std::uint64_t> dropped_frames = 0;
  std::atomic<std::chrono::steady_clock::time_point> last_drop;
};

Metrics::Metrics() : instruments_(std::make_unique<Instruments>()) {
  instruments_->gauges("build_info", "The program's version.").Add({{"version", std::string(version())}}).Set(1);
  instruments_->gauge("start_time_seconds", "When the service started.").Set(unix_seconds());
  for (const char* kind : {doubt::wavelength, doubt::distance, doubt::mask, doubt::mask_flip})
    instruments_->doubted.Add({{"kind", kind}});
}

Metrics::~Metrics() = default;

prometheus::Registry& Metrics::registry() { return instruments_->registry; }

void Metrics::describe(const Engine& engine, std::size_t buffer_bytes) {
  instruments_->gauges("engine_info", "The engine that was chosen.")
      .Add({{"device", engine.device()}, {"description", engine.description()}})
      .Set(1);
  instruments_->buffer_capacity.Set(static_cast<double>(buffer_bytes));
}

void Metrics::frames_missing(std::uint64_t count) { count_up(instruments_->missing, count); }

void Metrics::message_published(std::size_t bytes) {
  instruments_->published.Increment();
  count_up(instruments_->published_bytes, bytes);
}

void Metrics::subscribers_counted(std::size_t count) { instruments_->subscribers.Set(static_cast<double>(count)); }

void Metrics::series_began(bool joined_late) {
  instruments_->series_open.Set(1);
  if (joined_late) instruments_->joined_late.Increment();
}

void Metrics::series_doubted(const std::string& kind) { instruments_->doubted.Add({{"kind", kind}}).Increment(); }

void Metrics::series_ended(const SeriesEnd& end) {
  instruments_->series_open.Set(0);
  instruments_->series.Add({{"reason", end.reason}}).Increment();
  if (end.expected && !end.complete) instruments_->incomplete.Increment();
}

void Metrics::recipe_compiled(Seconds took) { instruments_->plan_time.Observe(took.count()); }

void Metrics::batch_taken(Seconds waited) { instruments_->wait_time.Observe(waited.count()); }

void Metrics::batch_reduced(std::size_t frames, Seconds took) {
  instruments_->batch_frames.Observe(static_cast<double>(frames));
  instruments_->batch_time.Observe(took.count());
}

void Metrics::engine_failed() { instruments_->engine_failures.Increment(); }

void Metrics::frames_delivered(std::span<const Arrival> arrivals, Seconds took) {
  const auto now = std::chrono::steady_clock::now();
  for (const Arrival& arrival : arrivals) instruments_->latency.Observe(Seconds(now - arrival.time).count());
  instruments_->output_time.Observe(took.count());
  count_up(instruments_->reduced, arrivals.size());
}

void Metrics::frames_lost(LostFrame::Kind kind, std::string_view reason, std::uint64_t count) {
  const bool dropped = kind == LostFrame::Kind::dropped;
  count_up((dropped ? instruments_->dropped : instruments_->rejected).Add({{"reason", std::string(reason)}}), count);
  (dropped ? instruments_->dropped_frames : instruments_->rejected_frames) += count;
  if (dropped) instruments_->last_drop = std::chrono::steady_clock::now();
}

FrameCounts Metrics::counts() const {
  FrameCounts counts{.reduced = static_cast<std::uint64_t>(instruments_->reduced.Value()),
                     .rejected = instruments_->rejected_frames,
                     .dropped = instruments_->dropped_frames,
                     .missing = static_cast<std::uint64_t>(instruments_->missing.Value())};
  counts.received = counts.reduced + counts.rejected + counts.dropped;
  return counts;
}

bool Metrics::series_open() const { return instruments_->series_open.Value() > 0; }

bool Metrics::dropped_lately() const {
  return instruments_->dropped_frames > 0 &&
         std::chrono::steady_clock::now() - instruments_->last_drop.load() < std::chrono::seconds(1);
}

std::string Metrics::render(const PipelineState& pipeline, const Engine& engine, std::size_t subscriber_backlog_bytes) {
  try {
    // A driver that holds a worker may hold this call too.
    if (const auto memory = pipeline.hung_workers > 0 ? std::nullopt : engine.memory_use()) {
      instruments_->gpu_used.Set(static_cast<double>(memory->used));
      instruments_->gpu_total.Set(static_cast<double>(memory->total));
    }
  } catch (const DeviceError& error) {
    // The other metrics matter most when the GPU has failed.
    log::debug("cannot read the GPU's memory use: {}", error.what());
  }
  instruments_->plan_failed.Set(pipeline.plan_error ? 1 : 0);
  instruments_->buffer_bytes.Set(static_cast<double>(pipeline.buffered_bytes));
  instruments_->buffer_frames.Set(static_cast<double>(pipeline.buffered_frames));
  instruments_->engine_degraded.Set(pipeline.engine_error ? 1 : 0);
  instruments_->config.Set(static_cast<double>(pipeline.config));
  instruments_->backlog.Set(static_cast<double>(subscriber_backlog_bytes));
  return prometheus::TextSerializer().Serialize(instruments_->registry.Collect());
}

}  // namespace ringstream
