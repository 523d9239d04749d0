#include "server/detectors/served_detector.hpp"

#include "core/thread_name.hpp"
#include "server/detectors/series_pairing.hpp"

namespace ringstream {
namespace {

/// Goes first, so that the other sinks see what only a series' end shows about its values.
class ValueDoubtSink final : public Sink {
 public:
  explicit ValueDoubtSink(std::shared_ptr<const ValueJoiner> values) : values_(std::move(values)) {}

  void end(SeriesEnd& end) override { end.doubts.merge(values_->doubts()); }

 private:
  const std::shared_ptr<const ValueJoiner> values_;
};

}  // namespace

/// Lets a held change of the settings apply between two series, and counts the frames that belong to none.
class ServedDetector::Output final : public SourceOutput {
 public:
  explicit Output(ServedDetector& detector) : SourceOutput(*detector.pipeline_, *detector.engine_), own_(detector) {}

  std::shared_ptr<const ReductionRequest> next_request() override {
    if (own_.pairing_ == nullptr) {
      own_.controller_.release_held();
      own_.controller_.apply_released(own_.index_);
    }
    return own_.controller_.request(own_.index_);
  }
  void begin(SeriesStart start) override {
    // A file that was there before the service did not arrive when it was measured.
    start.clock = start.header && start.header->start_time ? "header" : start.clues.is_old ? "none" : "arrival";
    if (own_.pairing_ == nullptr) {
      own_.controller_.release_held();
    } else {
      const std::scoped_lock lock(own_.runs_mutex_);
      own_.runs_.first = start.id.run;
      own_.pairing_->begin(own_.index_, start);
      own_.runs_.second = start.id.run;
    }
    own_.controller_.apply_released(own_.index_);
    // The page matches frames that are not reduced to their series by this name.
    if (start.id.run.empty()) start.id.run = new_run_name();
    own_.calibrator_.begin(start);
    own_.values->announce_series();
    SourceOutput::begin(std::move(start));
  }
  void submit(Frame frame) override {
    if (own_.pairing_ != nullptr) own_.pairing_->frame_came(own_.index_, frame.info.number, frame.arrival.time);
    own_.calibrator_.offer(frame);
    SourceOutput::submit(std::move(frame));
  }
  void skip(std::uint64_t count) override {
    own_.metrics->frames_missing(count);
    SourceOutput::skip(count);
  }
  void reject_stray(const Misfit& image) override {
    SourceOutput::reject_stray(image);
    own_.metrics->frames_lost(LostFrame::Kind::rejected, image.reason, 1);
  }
  void end(Ending ending) override {
    if (own_.pairing_ != nullptr) own_.pairing_->end(own_.index_);
    SourceOutput::end(std::move(ending));
  }

 private:
  ServedDetector& own_;
};

std::vector<ServedDetector::Declaration> ServedDetector::declared_in(const SettingsTable& settings) {
  refuse_shared_keys(settings, service_keys(), own_detector_keys());
  std::vector<std::string> names = detector_names(settings);
  if (names.empty()) names.emplace_back();
  std::vector<Declaration> declared;
  std::map<std::pair<std::string, std::vector<std::string>>, std::string> readers;
  for (const std::string& one : names) {
    for_detector(one, [&] {
      const SettingsTable own = settings_of_detector(settings, one);
      declared.push_back({one, read_live_source(own)});
      const auto source = own.get<std::string>("source");
      const auto [reader, is_new] = readers.try_emplace({source, own.texts("match")}, one);
      // A port that is yet to be chosen is another each time.
      if (is_new || source.ends_with(":*") || source.ends_with(":0")) return;
      own.refuse("source", fmt::format("another source than that of detector '{}', or another match", reader->second));
    });
  }
  return declared;
}

ServedDetector::ServedDetector(const Declaration& declaration, std::size_t index, const SettingsTable& settings,
                               std::size_t buffer_bytes, control::Controller& controller)
    : name(declaration.name),
      metrics(std::make_shared<Metrics>(name, buffer_bytes)),
      values(std::make_shared<ValueJoiner>(expected_value_names(settings, *controller.request(index)),
                                           settings_of_detector(settings, name), metrics->registry())),
      index_(index),
      buffer_bytes_(buffer_bytes),
      controller_(controller),
      source_(for_detector(name, [&] { return declaration.make_source(source_context(settings)); })),
      calibrator_(controller, index, buffer_bytes) {}

LiveContext ServedDetector::source_context(const SettingsTable& settings) {
  return {.metrics = source_metrics_,
          .detector = name,
          .buffer_bytes = buffer_bytes_,
          .may_hold_back = settings.get<Overload>("overload") == Overload::hold,
          .ready =
              [this](const std::string& address) {
                source_is_open_ = true;
                source_opened_.set_value(address);
              },
          .amend_header = std::bind_front(&ServedDetector::amend_header, this)};
}

void ServedDetector::amend_header(const std::string& run, std::shared_ptr<const SeriesHeader> header) {
  std::unique_lock lock(runs_mutex_);
  const std::string joint_run = run == runs_.first ? runs_.second : run;
  lock.unlock();
  controller_.amend_header(index_, joint_run, std::move(header));
}

void ServedDetector::assemble(Wiring wiring) {
  engine_ = wiring.engine;
  pairing_ = wiring.pairing;
  view_ = std::make_unique<LiveView>(engine_, wiring.registry, wiring.past_bytes);
  std::vector<std::shared_ptr<Sink>> sinks = std::move(wiring.first_sinks);
  sinks.insert(sinks.begin(), std::make_shared<ValueDoubtSink>(values));
  sinks.insert(sinks.end(), {view_->previewer, view_->store, metrics, controller_.watch_series(name)});
  sinks.insert(sinks.end(), wiring.last_sinks.begin(), wiring.last_sinks.end());
  source_->add_last_sink(sinks);
  wiring.options.buffer_bytes = buffer_bytes_;
  wiring.options.overload = source_->overload();
  pipeline_ = std::make_unique<Pipeline>(engine_, controller_.request(index_), wiring.options, std::move(sinks), values,
                                         wiring.observer ? wiring.observer : metrics);
  controller_.attach(*pipeline_, *values, *view_->store);
  view_->previewer->watch([this] {
    const PipelineState state = pipeline_->state();
    return live::DetectorState{.request = controller_.request(index_),
                               .recipe = state.recipes.front(),
                               .refuses_frames = state.plan_error.has_value(),
                               .arrived = calibrator_.newest()};
  });
}

void ServedDetector::prepare_first_plan() {
  const std::shared_ptr<const ReductionRequest> request = controller_.request(index_);
  const auto shape = expected_shape(*request);
  if (shape && request->geometry) for_detector(name, [&] { pipeline_->prepare(trial_header(), *shape); });
}

std::string ServedDetector::start_source() {
  std::future<std::string> address = source_opened_.get_future();
  source_thread_ = std::jthread([this](const std::stop_token& stop) {
    name_this_thread("source");
    try {
      Output output(*this);
      source_->run(output, stop);
    } catch (const std::exception& error) {
      if (!source_is_open_) return source_opened_.set_exception(std::current_exception());
      log::error("the source{} has failed: {}", name.empty() ? "" : fmt::format(" of detector '{}'", name),
                 error.what());
      source_failed_ = true;
    }
  });
  return for_detector(name, [&] { return address.get(); });
}

void ServedDetector::drain() {
  source_thread_ = {};
  pipeline_->drain();
}

std::string_view ServedDetector::activity(const PipelineState& state) const {
  if (state.buffered_bytes > buffer_bytes_ / 2 || state.longest_wait > std::chrono::seconds(1) ||
      metrics->dropped_lately()) {
    return "behind";
  }
  return metrics->series_open() ? "running" : "waiting";
}

}  // namespace ringstream
