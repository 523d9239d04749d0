#pragma once

#include <memory>
#include <string>

#include "pipeline/pipeline.hpp"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace ringstream {

/// The service's counters, for Prometheus and for `status/`. Thread-safe.
class Metrics : public PipelineObserver {
 public:
  Metrics();
  ~Metrics() override;
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;

  [[nodiscard]] prometheus::Registry& registry();
  void describe(const Engine& engine, std::size_t buffer_bytes);

  void frames_missing(std::uint64_t count);
  void message_published(std::size_t bytes);
  void subscribers_counted(std::size_t count);
  void series_began(bool joined_late);
  void series_doubted(const std::string& kind);
  void series_ended(const SeriesEnd& end);

  void recipe_compiled(Seconds took) override;
  void batch_taken(Seconds waited) override;
  void batch_reduced(std::size_t frames, Seconds took) override;
  void engine_failed() override;
  void frames_delivered(std::span<const Arrival> arrivals, Seconds took) override;
  void frames_lost(LostFrame::Kind kind, std::string_view reason, std::uint64_t count) override;

  /// Of the frames whose fate is known, so that received = reduced + rejected + dropped at any moment.
  [[nodiscard]] FrameCounts counts() const;
  [[nodiscard]] bool series_open() const;
  [[nodiscard]] bool dropped_lately() const;

  /// Prometheus's text format.
  std::string render(const PipelineState& pipeline, const Engine& engine, std::size_t subscriber_backlog_bytes);

 private:
  struct Instruments;
  std::unique_ptr<Instruments> instruments_;
};

}  // namespace ringstream
