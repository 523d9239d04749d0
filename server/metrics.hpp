#pragma once

#include <prometheus/histogram.h>

#include <set>

#include "http/instruments.hpp"
#include "pipeline/pipeline.hpp"

namespace ringstream {

/// One detector's counters, for Prometheus and for `status/`. As a sink it also logs each series' start and end.
/// Thread-safe.
class Metrics final : public PipelineObserver, public Sink {
 public:
  /// The name is empty for a lone detector.
  Metrics(std::string detector, std::size_t buffer_bytes);

  [[nodiscard]] prometheus::Registry& registry() { return registry_; }
  void frames_missing(std::uint64_t count) { missing_.Increment(static_cast<double>(count)); }

  void recipe_compiled(Seconds took) override { plan_time_.Observe(took.count()); }
  void batch_taken(Seconds waited) override { wait_time_.Observe(waited.count()); }
  void batch_reduced(std::size_t frames, Seconds took) override;
  void engine_failed() override { engine_failures_.Increment(); }
  void frames_published(std::span<const Arrival> arrivals) override;
  void frames_delivered(std::size_t frames, Seconds took) override;
  void frames_lost(LostFrame::Kind kind, std::string_view reason, std::uint64_t count) override;

  void begin(const SeriesStart& start) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void end(SeriesEnd& end) override;

  /// Of the frames whose fate is known, so that received = reduced + rejected + dropped at any moment.
  [[nodiscard]] FrameCounts counts() const;
  [[nodiscard]] bool series_open() const { return series_open_.Value() > 0; }
  [[nodiscard]] bool dropped_lately() const;

  /// With the label `detector`, if it has a name.
  std::vector<prometheus::MetricFamily> collect(const PipelineState& pipeline);

 private:
  using Counter = prometheus::Counter;
  using Counters = prometheus::Family<Counter>;
  using Gauge = prometheus::Gauge;
  using Histogram = prometheus::Histogram;

  /// Each of the label's values starts at 0, or an alert on its increase would miss the first.
  Counters& counters(const std::string& name, const std::string& help, const std::vector<const char*>& values,
                     const std::string& label = "reason");
  Histogram& histogram(const std::string& name, const std::string& help,
                       const std::vector<double>& buckets = {1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.025, 0.05,
                                                             0.1, 0.25, 0.5, 1, 2.5, 10});

  const std::string detector_;
  prometheus::Registry registry_;
  Counter& reduced_ = add_counter(registry_, "frames_reduced_total", "Frames reduced and published.");
  Counters& rejected_ =
      counters("frames_rejected_total", "Images that could not be used.",
               {"malformed", "truncated",   "unsupported",     "too_large",       "wrong_size", "bad_block_size",
                "corrupt",   "wrong_shape", "missing_channel", "negative_counts", "no_plan",    "stale",
                "duplicate", "late",        "out_of_range",    "engine_error",    "foreign",    "unreadable",
                "unwritten", "unmapped",    "dangling_link",   "missing_source",  "no_position"});
  Counters& dropped_ =
      counters("frames_dropped_total", "Frames shed for lack of room or time.", {"overload", "shutdown"});
  Counter& missing_ = add_counter(registry_, "frames_missing_total", "Frame numbers that the source skipped.");
  Histogram& latency_ = histogram("frame_latency_seconds", "Time from a frame's arrival to its publication.");

  Counters& series_ = counters("series_total", "Series that have ended.", {"end", "superseded", "shutdown"});
  Counter& incomplete_ =
      add_counter(registry_, "series_incomplete_total", "Series that ended without all their announced frames.");
  Counter& joined_late_ = add_counter(registry_, "series_joined_late_total", "Series whose start did not come.");
  // Every kind starts at 0, or an alert on its increase would miss the first.
  Counters& doubted_ =
      counters("series_doubted_total", "Series whose results carry a doubt of that kind.",
               {doubt::wavelength, doubt::distance, doubt::mask, doubt::mask_flip, "captures", "conversion"}, "kind");
  Gauge& series_open_ = add_gauge(registry_, "series_open", "1 while a series is open.");

  Gauge& buffer_capacity_ = add_gauge(registry_, "buffer_capacity_bytes", "The size of the frame buffer.");
  Gauge& buffer_bytes_ = add_gauge(registry_, "buffer_used_bytes", "Compressed frames that wait or are being reduced.");
  Gauge& buffer_frames_ = add_gauge(registry_, "buffer_frames", "Frames that wait or are being reduced.");
  Histogram& batch_frames_ = histogram("batch_frames", "Frames in a batch.", {1, 2, 4, 8, 16, 32, 64, 128, 256, 512});
  Histogram& wait_time_ =
      histogram("batch_wait_seconds", "Time from the arrival of a batch's first frame to its turn.");
  Histogram& batch_time_ = histogram("batch_reduce_seconds", "Time that the engine took for a batch.");
  Histogram& output_time_ = histogram("batch_output_seconds", "Time to post-process, save and publish a batch.");
  Histogram& plan_time_ = histogram("plan_build_seconds", "Time to build a plan.", {0.01, 0.1, 0.25, 0.5, 1, 2, 5, 20});
  Counter& engine_failures_ = add_counter(registry_, "engine_failures_total", "Errors of the chosen engine.");
  Gauge& engine_degraded_ = add_gauge(registry_, "engine_degraded", "1 while the CPU stands in for a failed engine.");
  Gauge& plan_failed_ = add_gauge(registry_, "plan_failed", "1 while the settings do not fit the newest series.");

  std::atomic<std::uint64_t> rejected_frames_ = 0;
  std::atomic<std::uint64_t> dropped_frames_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> last_drop_;
  /// The kinds that were counted for this series.
  std::set<std::string> doubts_;
};

}  // namespace ringstream
