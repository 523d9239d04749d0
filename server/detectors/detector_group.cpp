#include "server/detectors/detector_group.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "server/answer_counter.hpp"
#include "server/json_bodies.hpp"

namespace ringstream {
namespace {

/// Publishes the rows of one of several detectors, but neither the start nor the end of its part of a series.
class PublishedRows : public Sink {
 public:
  explicit PublishedRows(std::shared_ptr<Publisher> publisher) : publisher_(std::move(publisher)) {}

  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override {
    publisher_->add(frames, patterns);
  }
  void when_kept(const std::function<void()>& kept) override { publisher_->when_kept(kept); }

 protected:
  [[nodiscard]] Publisher& publisher() const { return *publisher_; }

 private:
  const std::shared_ptr<Publisher> publisher_;
};

/// Publishes the merged rows, and the one end of a series, whose counts are those of all detectors together.
class PublishedMerge final : public PublishedRows {
 public:
  PublishedMerge(std::shared_ptr<Publisher> publisher, prometheus::Registry& registry,
                 std::span<const std::string> names)
      : PublishedRows(std::move(publisher)),
        doubted_(prometheus::BuildCounter()
                     .Name("ringstream_series_doubted_total")
                     .Help("Series whose results carry a doubt of that kind.")
                     .Register(registry)
                     .Add({{"kind", doubt::pairing}})),
        without_(prometheus::BuildCounter()
                     .Name("ringstream_series_without_detector_total")
                     .Help("Series that ended without that detector, or without its end.")
                     .Register(registry)) {
    // Each starts at 0, or an alert on its increase would miss the first.
    for (const std::string& name : names) without_.Add({{"detector", name}});
  }

  void end(SeriesEnd& end) override {
    end.counts = {};
    end.expected = 0;
    for (const auto& [name, part] : end.detectors) {
      end.counts += part.counts;
      end.expected = end.expected && part.expected ? std::optional(*end.expected + *part.expected) : std::nullopt;
      if (part.reason == "absent" || part.reason == "unfinished") without_.Add({{"detector", name}}).Increment();
      if (part.reason == "absent") log::warning("series {} is without detector '{}'", end.id.series, name);
      if (part.reason != "unfinished") continue;
      log::warning("series {} ends without the rest of detector '{}', which had {} frames", end.id.series, name,
                   part.counts.received);
    }
    if (end.doubts.contains(doubt::pairing)) {
      log::warning("series {}: {}", end.id.series, end.doubts.at(doubt::pairing));
      doubted_.Increment();
    }
    publisher().end(end);
  }

 private:
  prometheus::Counter& doubted_;
  prometheus::Family<prometheus::Counter>& without_;
};

void keep_first_text(std::optional<std::string>& kept, const std::optional<std::string>& text,
                     const std::string& name) {
  if (text && !kept) kept = name.empty() ? *text : fmt::format("detector '{}': {}", name, *text);
}

}  // namespace

std::span<const SettingKey> detector_group_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "detector_wait", .kind = number, .value_name = "SECONDS",
       .help = "How much later than the others one of several detectors may be, and still be merged", .preset = "2",
       .bounds = {0, 86400, true}, .unit = "seconds"},
  };
  // clang-format on
  return own;
}

DetectorGroup::DetectorGroup(std::span<const ServedDetector::Declaration> declared, const SettingsTable& settings,
                             control::Controller& controller)
    : controller_(controller),
      buffer_bytes_(settings.get<std::size_t>("buffer_size") / declared.size()),
      past_bytes_(settings.get<std::size_t>("history_size") /
                  (declared.size() + (declared.front().name.empty() ? 0 : 1))),
      wait_(settings.get<Merger::Clock::duration>("detector_wait")) {
  for (const ServedDetector::Declaration& one : declared) {
    detectors_.push_back(std::make_unique<ServedDetector>(one, detectors_.size(), settings, buffer_bytes_, controller));
  }
}

void DetectorGroup::assemble_merger(ServiceParts& parts, const std::shared_ptr<Saver>& saver,
                                    const std::shared_ptr<Publisher>& publisher) {
  merged_view_ = std::make_unique<LiveView>(parts.engine, parts.metrics, past_bytes_);
  results_.push_back(
      std::make_shared<live::ServedResults>("", merged_view_->store, saver ? &saver->report() : nullptr));
  std::vector<std::shared_ptr<Sink>> sinks{merged_view_->store, controller_.watch_series({}),
                                           std::make_shared<AnswerCounter>(parts.metrics),
                                           std::make_shared<PublishedMerge>(publisher, parts.metrics, names())};
  if (saver) sinks.insert(sinks.begin(), saver);
  merger_ = std::make_unique<Merger>(
      names(), controller_.merged(),
      Merger::Options{
          .wait = wait_, .buffer_bytes = buffer_bytes_ / 4, .announce = std::bind_front(&Publisher::begin, publisher)},
      std::move(sinks));
  controller_.attach(*merger_, *merged_view_->store);
  pairing_ = std::make_unique<SeriesPairing>(*merger_, names(), wait_, [this, saver](const SeriesStart& start) {
    controller_.release_held();
    if (saver) saver->expect(start);
  });
}

void DetectorGroup::assemble(ServiceParts& parts, const PipelineOptions& options, const std::shared_ptr<Saver>& saver,
                             const std::shared_ptr<Publisher>& publisher) {
  if (saver) savers_.push_back(saver.get());
  if (!first().name.empty()) assemble_merger(parts, saver, publisher);
  for (std::size_t index = 0; index < detectors_.size(); ++index) {
    // The publisher follows the others, so that whoever hears of a result finds it saved, counted and served.
    ServedDetector::Wiring wiring{.engine = parts.engine,
                                  .options = options,
                                  .registry = parts.metrics,
                                  .past_bytes = past_bytes_,
                                  .first_sinks = std::exchange(parts.sinks, {}),
                                  .last_sinks = {publisher},
                                  .observer = std::exchange(parts.observer, {}),
                                  .pairing = pairing_.get()};
    std::shared_ptr<Saver> own_saver = saver;
    if (merger_) wiring.last_sinks = {std::make_shared<PublishedRows>(publisher), merger_->input(index)};
    if (merger_ && saver) {
      own_saver = std::make_shared<Saver>(parts.settings, saver, detectors_[index]->name);
      savers_.push_back(own_saver.get());
    }
    wiring.first_sinks.push_back(std::make_shared<AnswerCounter>(parts.metrics));
    if (own_saver) wiring.first_sinks.push_back(own_saver);
    detectors_[index]->assemble(std::move(wiring));
    results_.push_back(std::make_shared<live::ServedResults>(detectors_[index]->name, detectors_[index]->view().store,
                                                             own_saver ? &own_saver->report() : nullptr));
  }
}

void DetectorGroup::prepare_first_plans() {
  for (const auto& detector : detectors_) detector->prepare_first_plan();
}

std::string DetectorGroup::start_sources() {
  std::vector<std::string> addresses;
  addresses.reserve(detectors_.size());
  for (const auto& detector : detectors_) {
    addresses.push_back((merger_ ? detector->name + "=" : "") + detector->start_source());
  }
  return fmt::to_string(fmt::join(addresses, " "));
}

void DetectorGroup::stop(std::chrono::steady_clock::time_point deadline) {
  for (const auto& detector : detectors_) {
    detector->pipeline().drop_from(deadline);
    detector->request_stop();
  }
  for (const auto& detector : detectors_) detector->drain();
  if (merger_) merger_->close();
}

std::vector<std::string> DetectorGroup::names() const {
  std::vector<std::string> all;
  all.reserve(detectors_.size());
  for (const auto& detector : detectors_) all.push_back(detector->name);
  return all;
}

std::vector<std::string> DetectorGroup::merged_names() const {
  std::vector<std::string> all;
  if (const auto merged = controller_.merged()) {
    for (const Reduction& reduction : merged->request().reductions) all.push_back(reduction.name);
  }
  return all;
}

ServedDetector& DetectorGroup::named_by(const HttpRequest& request) const {
  const std::string name = request.parameter("detector").value_or("");
  const auto found = std::ranges::find(detectors_, name, &ServedDetector::name);
  if (found != detectors_.end()) return **found;
  if (!merger_) throw InputError("the parameter detector is '{}', but there is only one, which has no name", name);
  throw InputError("the parameter detector is '{}'; expected one of {}", name, fmt::join(names(), ", "));
}

LiveView& DetectorGroup::view_for(const HttpRequest& request) const {
  const auto found = std::ranges::find(detectors_, request.parameter("detector").value_or(""), &ServedDetector::name);
  if (found != detectors_.end()) return (*found)->view();
  return merged_names().empty() ? first().view() : *merged_view_;
}

std::shared_ptr<const live::ServedResults> DetectorGroup::results_for(const HttpRequest& request) const {
  const live::LiveStore* const store = view_for(request).store.get();
  return *std::ranges::find(results_, store, [](const auto& results) { return &results->store(); });
}

std::vector<const live::LiveStore*> DetectorGroup::stores() const {
  std::vector<const live::LiveStore*> all;
  if (merged_view_) all.push_back(merged_view_->store.get());
  for (const auto& detector : detectors_) all.push_back(detector->view().store.get());
  return all;
}

std::vector<std::shared_ptr<ValueJoiner>> DetectorGroup::joiners() const {
  std::vector<std::shared_ptr<ValueJoiner>> all;
  all.reserve(detectors_.size());
  for (const auto& detector : detectors_) all.push_back(detector->values);
  return all;
}

PipelineState DetectorGroup::pipeline_state() const {
  PipelineState all;
  if (merger_) all.backlogs = merger_->backlogs();
  for (const auto& detector : detectors_) {
    PipelineState own = detector->pipeline().state();
    all.buffered_frames += own.buffered_frames;
    all.buffered_bytes += own.buffered_bytes;
    all.hung_workers += own.hung_workers + detector->source_state().hung_threads;
    all.longest_wait = std::max(all.longest_wait, own.longest_wait);
    all.config = std::max(all.config, own.config);
    all.backlogs.merge(own.backlogs);
    all.recipes.push_back(own.recipes.front());
    // The engine is the same for all.
    keep_first_text(all.engine_error, own.engine_error, "");
    keep_first_text(all.plan_error, own.plan_error, detector->name);
    keep_first_text(all.stall, own.stall, detector->name);
  }
  return all;
}

SourceState DetectorGroup::source_state() const {
  if (!merger_) return first().source_state();
  SourceState all{.links = 0};
  for (const auto& detector : detectors_) {
    const SourceState own = detector->source_state();
    all.address += fmt::format("{}{}={}", all.address.empty() ? "" : " ", detector->name, own.address);
    all.links += own.links;
    all.connected_links += own.connected_links;
    all.shared = all.shared || own.shared;
    if (!all.problem) all.left = own.left;
    if (own.problem && !all.problem) all.problem = fmt::format("{} (detector '{}')", *own.problem, detector->name);
  }
  return all;
}

bool DetectorGroup::source_failed() const { return std::ranges::any_of(detectors_, &ServedDetector::source_failed); }

void DetectorGroup::describe(Status& status) const {
  status.state = "waiting";
  for (const auto& detector : detectors_) {
    const std::string_view activity = detector->activity(detector->pipeline().state());
    if (status.state == "waiting" || activity == "behind") status.state = activity;
    const FrameCounts counts = detector->metrics->counts();
    status.counts += counts;
    if (merger_) status.detectors[detector->name] = counts;
  }
}

void DetectorGroup::describe(nlohmann::json& body) const {
  if (!merger_) return;
  body["merged"] = merged_names();
  for (std::size_t index = 0; index < detectors_.size(); ++index) {
    const ServedDetector& detector = *detectors_[index];
    const SourceState source = detector.source_state();
    const PipelineState pipeline = detector.pipeline().state();
    body["detectors"][detector.name].update({{"state", detector.activity(pipeline)},
                                             {"source", source.address},
                                             {"links", source.links},
                                             {"links_connected", source.connected_links},
                                             {"buffered_frames", pipeline.buffered_frames},
                                             {"unmerged", merger_->unmerged(index)},
                                             {"plan_error", or_null(pipeline.plan_error)}});
  }
}

ServiceMetrics::Readings DetectorGroup::readings() const {
  ServiceMetrics::Readings all{.pipeline = pipeline_state(), .savers = savers_};
  for (std::size_t index = 0; index < detectors_.size(); ++index) {
    const ServedDetector& detector = *detectors_[index];
    std::ranges::move(detector.metrics->collect(detector.pipeline().state()), std::back_inserter(all.of_detectors));
    if (merger_) all.unmerged[detector.name] = merger_->unmerged(index);
  }
  return all;
}

}  // namespace ringstream
