#include "bench/timed_series.hpp"

#include <nlohmann/json.hpp>

#include <thread>

#include "core/errors.hpp"
#include "core/spot_arrays.hpp"
#include "products/pose_plans.hpp"
#include "products/products.hpp"
#include "products/rows.hpp"
#include "reduce/engine/spots.hpp"

namespace ringstream::bench {

struct TimedSeries::LastRowSink final : Sink {
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override {
    if (frames.empty()) return;
    frame = frames.back();
    if (patterns.empty()) return;
    const Patterns last = slice_rows(patterns.front(), frames.size() - 1, 1);
    const Array* unsubtracted = find_array(last, "unsubtracted");
    const auto values =
        (unsubtracted != nullptr ? unsubtracted : find_array(last, "intensity"))->data.as<const float>();
    intensity.assign(values.begin(), values.end());
  }
  void add_later(const Patterns& patterns) override {
    if (!spot_offsets(patterns.arrays).empty()) spots = slice_rows(patterns, row_count(patterns) - 1, 1);
  }
  void end(SeriesEnd& ended) override { last_end = ended; }

  FrameInfo frame;
  /// Before any background.
  std::vector<float> intensity;
  Patterns spots;
  SeriesEnd last_end;
};

TimedSeries::TimedSeries(Engine& engine, const SyntheticFrames& frames, const ReductionRequest& request,
                         ValuesOf values_of, Overload overload, std::size_t buffered_frames,
                         const std::shared_ptr<Sink>& further_sink)
    : frames_(frames), values_of_(std::move(values_of)), sink_(std::make_shared<LastRowSink>()) {
  const std::size_t batch = engine.useful_batch({.shape = frames.format.shape});
  // A chunk that came twice in a batch would cross the bus only once.
  while (chunks_.size() < batch) {
    for (const Buffer& chunk : frames.chunks) {
      chunks_.push_back(engine.allocate_input(chunk.size()).slice(0, chunk.size()));
      std::ranges::copy(chunk.bytes(), chunks_.back().data());
    }
  }
  if (buffered_frames == 0) buffered_frames = 2 * engine.useful_workers() * batch;
  std::vector<std::shared_ptr<Sink>> sinks{sink_};
  if (further_sink) sinks.push_back(further_sink);
  pipeline_.emplace(
      std::shared_ptr<Engine>(std::shared_ptr<void>(), &engine), std::make_shared<const ReductionRequest>(request),
      PipelineOptions{.buffer_bytes = buffered_frames * frame(0).held_bytes(), .overload = overload}, std::move(sinks));
  recipe_ = pipeline_->prepare(frames.header, frames.format.shape);
}

double TimedSeries::run(double seconds, std::uint64_t group, double rate) {
  const auto start = Clock::now();
  pipeline_->begin({.id = {.run = std::to_string(sent_)}, .header = std::make_shared<SeriesHeader>(frames_.header)});
  do {
    const std::chrono::duration<double> due(rate > 0 ? static_cast<double>(sent_ - sent_before_) / rate : 0);
    if (rate > 0) std::this_thread::sleep_until(start + due);
    pipeline_->submit(frame(sent_++));
  } while (sent_ % group != 0 || seconds_since(start) < seconds);
  pipeline_->end();
  pipeline_->drain();
  const double took = seconds_since(start);
  const SeriesEnd& end = sink_->last_end;
  if (end.counts.rejected > 0) throw Error("{} timed frames were rejected", end.counts.rejected);
  if (end.error) throw Error("a timed series failed: {}", *end.error);
  return static_cast<double>(sent_ - std::exchange(sent_before_, sent_)) / took;
}

std::uint64_t TimedSeries::dropped() const { return sink_->last_end.counts.dropped; }

void TimedSeries::check_last_pattern() const {
  NamedNumbers values = values_of_(sink_->frame.number);
  std::shared_ptr<const Plan> plan = recipe_->plans().front().plan;
  if (plan->integrations.empty()) return;
  if (const Provenance& used = recipe_->provenance(); used.motion && used.motion->moves_detector()) {
    const Pose pose = std::get<Pose>(SeriesPoses(*used.motion, *used.geometry, plan->shape).locate(values));
    ThreadPool pool;
    plan = compile_plans_at(*recipe_, pose, pool).front().plan;
  }
  const std::size_t chunk = sink_->frame.number % frames_.chunks.size();
  std::vector<float> expected = plain_intensity(*plan, plan->integrations.front(), frames_, chunk);
  for (const std::string& monitor : recipe_->outputs().front().monitors) {
    const double divisor = Formula(monitor, {})(values);
    for (float& intensity : expected) intensity = static_cast<float>(intensity / divisor);
  }
  check_intensity(sink_->intensity, expected);
}

std::size_t TimedSeries::check_last_spots() const {
  const Batch batch{.format = frames_.format,
                    .saturation = frames_.header.saturation,
                    .chunks = {frames_.chunks[sink_->frame.number % frames_.chunks.size()].bytes()}};
  const Plan& whole = *recipe_->plans().front().plan;
  const auto plan = std::make_shared<const Plan>(
      Plan{.shape = whole.shape, .mask = whole.mask, .spot_searches = whole.spot_searches});
  const auto expected = make_cpu_engine(1)->make_worker()->reduce(plan, batch, Memory::host).spots.at(0).at(0);
  for (const auto& [name, field] :
       {std::pair{"row", &Spot::row}, {"column", &Spot::column}, {"intensity", &Spot::intensity}}) {
    const Array* timed = find_array(sink_->spots, name);
    if (timed == nullptr || !std::ranges::equal(timed->data.as<const float>(), expected->listed, {}, {}, field)) {
      throw Error("a timed result is wrong: its spots differ from the CPU engine's in their {}", name);
    }
  }
  return expected->count;
}

Frame TimedSeries::frame(std::uint64_t number) const {
  const Buffer& chunk = chunks_[number % chunks_.size()];
  return {.info = {.number = number, .values = values_of_(number)},
          .channels = {{.format = frames_.format, .chunk = chunk.bytes()}},
          .storage = chunk};
}

ReductionRequest pattern_request_with(const Context& context, const nlohmann::json& more) {
  nlohmann::json settings = context.workload.settings(Task::pattern);
  settings.update(more);
  return *read_reduction_request(SettingsTable::from_json(settings, reduction_keys()));
}

std::vector<std::vector<double>> rates_in_turns(std::span<TimedSeries> series, const Options& options) {
  std::vector<std::vector<double>> rates(series.size());
  for (TimedSeries& one : series) one.run(options.seconds / 4);
  for (std::size_t turn = 0; turn < options.repeats * series.size(); ++turn) {
    rates[turn % series.size()].push_back(series[turn % series.size()].run(options.seconds));
  }
  for (const TimedSeries& one : series) one.check_last_pattern();
  return rates;
}

}  // namespace ringstream::bench
