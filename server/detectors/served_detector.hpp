#pragma once

#include <future>
#include <thread>

#include "server/control/calibrator.hpp"
#include "server/live/feed.hpp"
#include "server/metrics.hpp"
#include "sources/live_source.hpp"

namespace ringstream {

class SeriesPairing;

/// What the page shows of one detector, or of the merged results.
struct LiveView {
  LiveView(const std::shared_ptr<Engine>& engine, prometheus::Registry& registry, std::size_t past_bytes)
      : store(std::make_shared<live::LiveStore>(past_bytes)),
        previewer(std::make_shared<live::Previewer>(engine, registry)),
        feed(store, previewer, registry) {}

  const std::shared_ptr<live::LiveStore> store;
  const std::shared_ptr<live::Previewer> previewer;
  live::Feed feed;
};

/// One detector of a service: its source, its pipeline, and all that is kept of them.
class ServedDetector {
 public:
  /// Its settings are checked, and nothing is opened yet.
  struct Declaration {
    /// Empty for a lone detector.
    std::string name;
    MakeLiveSource make_source;
  };

  /// What it is given of the service.
  struct Wiring {
    std::shared_ptr<Engine> engine;
    PipelineOptions options;
    prometheus::Registry& registry;
    /// For the rows that the page can go back to.
    std::size_t past_bytes = 0;
    /// They come before and after its own sinks.
    std::vector<std::shared_ptr<Sink>> first_sinks;
    std::vector<std::shared_ptr<Sink>> last_sinks;
    /// In place of its `metrics`, if set.
    std::shared_ptr<PipelineObserver> observer;
    /// Null for a lone detector.
    SeriesPairing* pairing = nullptr;
  };

  /// One without a name if there is no `[detectors.NAME]`. Throws `InputError`.
  static std::vector<Declaration> declared_in(const SettingsTable& settings);

  /// `index` is its place among those. The controller must outlive it.
  ServedDetector(const Declaration& declaration, std::size_t index, const SettingsTable& settings,
                 std::size_t buffer_bytes, control::Controller& controller);

  /// Makes its pipeline. The calls below need that.
  void assemble(Wiring wiring);
  /// Does nothing if the geometry or the shape must come from the detector.
  void prepare_first_plan();
  /// Returns the source's address once it is open.
  std::string start_source();
  void request_stop() { source_thread_.request_stop(); }
  /// Returns when the sinks have had all that has come.
  void drain();

  [[nodiscard]] Pipeline& pipeline() const { return *pipeline_; }
  [[nodiscard]] LiveView& view() const { return *view_; }
  [[nodiscard]] control::Calibrator& calibrator() { return calibrator_; }
  [[nodiscard]] SourceState source_state() const { return source_->state(); }
  [[nodiscard]] bool source_failed() const { return source_failed_; }
  /// "waiting", "running" or "behind".
  [[nodiscard]] std::string_view activity(const PipelineState& state) const;

  const std::string name;
  const std::shared_ptr<Metrics> metrics;
  const std::shared_ptr<ValueJoiner> values;

 private:
  class Output;

  LiveContext source_context(const SettingsTable& settings);
  void amend_header(const std::string& run, std::shared_ptr<const SeriesHeader> header);

  const std::size_t index_;
  const std::size_t buffer_bytes_;
  control::Controller& controller_;
  SourceMetrics source_metrics_{metrics->registry()};
  std::promise<std::string> source_opened_;
  /// The source's thread's own.
  bool source_is_open_ = false;
  std::atomic<bool> source_failed_ = false;
  /// The source's name for its newest series, and the name of the series that this has joined.
  std::mutex runs_mutex_;
  std::pair<std::string, std::string> runs_;
  const std::unique_ptr<LiveSource> source_;
  std::shared_ptr<Engine> engine_;
  SeriesPairing* pairing_ = nullptr;
  std::unique_ptr<Pipeline> pipeline_;
  control::Calibrator calibrator_;
  /// Its feed asks those two for their state, so it must end before them.
  std::unique_ptr<LiveView> view_;
  std::jthread source_thread_;
};

}  // namespace ringstream
