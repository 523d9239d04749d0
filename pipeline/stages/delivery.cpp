#include "pipeline/stages/delivery.hpp"

#include <algorithm>

namespace ringstream::stages {
namespace {

ChunkFault fault_in_any_channel(const BatchOutcome& outcome, std::size_t frame) {
  for (const BatchResult& result : outcome.results) {
    if (result.faults[frame] != ChunkFault::none) return result.faults[frame];
  }
  return ChunkFault::none;
}

/// For each step that runs apart. Its rows hold on to the engine's pooled memory.
constexpr std::size_t most_backlog_bytes = std::size_t{256} << 20U;

}  // namespace

Delivery::Delivery(std::vector<std::shared_ptr<Sink>> sinks, std::shared_ptr<BeamlineValues> values,
                   PipelineObserver& observer, std::size_t buffer_bytes, const std::string& detector)
    : sinks_(std::move(sinks)),
      values_(std::move(values)),
      observer_(observer),
      series_word_(series_word(detector)),
      steps_(
          std::min(buffer_bytes, most_backlog_bytes), [this](Patterns output) { publish_later(std::move(output)); },
          [this](const std::exception& error) { note_failure("post-processing", error); }) {}

void Delivery::note_failure(std::string_view what, const std::exception& error) {
  const std::string text = fmt::format("{} failed: {}", what, error.what());
  const std::scoped_lock lock(failure_mutex_);
  if (end_.error != text)
    error_log_.write(log::Level::error, fmt::format("{} {}: {}", series_word_, end_.id.series, text));
  if (!end_.error) end_.error = text;
  end_.complete = false;
}

template <typename Work>
bool Delivery::attempt(std::string_view what, Work work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    note_failure(what, error);
    return false;
  }
}

template <typename Call>
void Delivery::tell_sinks(Call call) {
  const std::scoped_lock lock(sinks_mutex_);
  for (const auto& sink : sinks_) attempt("an output", [&] { call(*sink); });
}

template <typename Add>
void Delivery::add_to_sinks(std::span<const FrameInfo> frames, std::span<const Patterns> patterns,
                            std::span<const Arrival> arrivals, Add add) {
  const std::scoped_lock lock(sinks_mutex_);
  std::vector<bool> deferred(sinks_.size());
  for (std::size_t index = 0; index < sinks_.size(); ++index) {
    attempt("an output", [&] { deferred[index] = sinks_[index]->defers(frames, patterns); });
  }
  for (const bool late : {false, true}) {
    if (late && !arrivals.empty()) observer_.frames_published(arrivals);
    for (std::size_t index = 0; index < sinks_.size(); ++index) {
      if (deferred[index] == late) attempt("an output", [&] { add(*sinks_[index]); });
    }
  }
}

void Delivery::preview(const NewestFrame& frame) const {
  for (const auto& sink : sinks_) sink->preview(frame);
}

void Delivery::wait_until_idle() {
  publisher_.wait_until_done(handed_to_publisher_);
  steps_.wait_until_idle();
}

void Delivery::add_event(const Entry& event, bool overdue) {
  if (const auto* start = std::get_if<SeriesStart>(&event)) begin(*start, overdue);
  if (const auto* ending = std::get_if<Ending>(&event)) end(*ending);
  const auto* run = std::get_if<LostRun>(&event);
  if (run != nullptr && run->unplaced) end_.counts.rejected += run->count;
  if (run != nullptr && !run->unplaced) {
    if (!end_.first_frame) end_.first_frame = run->first.number;
    for (LostFrame frame = run->first; frame.number - run->first.number < run->count; ++frame.number) lose(frame);
    for (const UnreducedFrame& frame : run->known) keep_unreduced(frame);
  }
}

void Delivery::add_batch(const std::shared_ptr<FrameBatch>& batch) {
  const std::span<const FrameInfo> frames = batch->frames;
  if (!end_.first_frame) end_.first_frame = frames.front().number;
  if (const auto* refusal = std::get_if<Refusal>(&batch->verdict)) {
    refuse(*batch, 0, frames.size(), *refusal);
    return;
  }
  // Sinks hear of frames in order, so a bad frame cuts its batch in two.
  std::size_t first_good = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const ChunkFault fault = fault_in_any_channel(std::get<BatchOutcome>(batch->verdict), index);
    if (fault == ChunkFault::none) continue;
    deliver_rows(batch, first_good, index - first_good);
    refuse(*batch, index, 1, {.reason = name_of(fault), .detail = std::string(describe(fault))});
    first_good = index + 1;
  }
  deliver_rows(batch, first_good, frames.size() - first_good);
}

void Delivery::begin(const SeriesStart& start, bool overdue) {
  end_ = {.id = start.id, .expected = start.expected};
  lost_a_frame_ = false;
  described_ = reached_ = 0;
  first_refusal_.reset();
  last_refusal_.clear();
  attempt("joining beamline values", [&] { values_->begin(start); });
  tell_sinks([&](Sink& sink) { overdue ? sink.begin_overdue(start) : sink.begin(start); });
}

void Delivery::end(const Ending& ending) {
  finish_recipe();
  describe_unreduced(std::max(reached_, end_.expected.value_or(0)));
  attempt("joining beamline values", [&] { values_->end(end_.id); });
  FrameCounts& counts = end_.counts;
  counts.received = counts.reduced + counts.rejected + counts.dropped;
  counts.missing = ending.missing;
  end_.reason = ending.reason;
  if (counts.reduced == 0 && first_refusal_) end_.error = first_refusal_;
  if (ending.error) {
    error_log_.write(log::Level::error, fmt::format("{} {}: {}", series_word_, end_.id.series, *ending.error));
    if (!end_.error) end_.error = ending.error;
  }
  end_.complete = end_.expected && counts.reduced >= *end_.expected && counts.missing == 0 && !lost_a_frame_ &&
                  !ending.lacks_first_frames && !end_.error && end_.uncorrected == 0 &&
                  !end_.doubts.contains(doubt::mask);
  tell_sinks([&](Sink& sink) { sink.end(end_); });
}

void Delivery::switch_recipe(const FrameBatch& batch) {
  finish_recipe();
  // Merged frames have no channel.
  steps_.begin(batch.recipe->graph(), end_.id,
               batch.channels.empty() ? std::nullopt : batch.channels.front().saturation);
  recipe_ = batch.recipe;
  config_ = batch.config;
  tell_sinks([&](Sink& sink) { sink.use_recipe(recipe_, config_); });
}

void Delivery::finish_recipe() {
  if (!recipe_) return;
  wait_until_idle();
  attempt("summing frames", [&] {
    std::vector<Patterns> sums = steps_.finish();
    for (Patterns& output : sums) label(output);
    if (!sums.empty()) add_to_sinks({}, sums, {}, [&](Sink& sink) { sink.add({}, sums); });
  });
  recipe_ = nullptr;
}

void Delivery::deliver_rows(const std::shared_ptr<FrameBatch>& batch, std::size_t first, std::size_t count) {
  if (count == 0) return;
  const auto began = std::chrono::steady_clock::now();
  const BatchOutcome& outcome = std::get<BatchOutcome>(batch->verdict);
  const auto frames = std::span(batch->frames).subspan(first, count);
  const auto arrivals = std::span(batch->arrivals).subspan(first, count);
  if (!batch->has_values) attempt("joining beamline values", [&] { values_->annotate(end_.id, frames, arrivals); });

  const std::vector<Node>& nodes = batch->recipe->graph().nodes;
  std::vector<Rows> made;
  std::vector<Patterns> outputs;
  std::vector<Patterns> shares;
  const bool processed = attempt("post-processing", [&] {
    if (batch->recipe != recipe_) switch_recipe(*batch);
    if (doubts_ != batch->doubts) {
      const std::scoped_lock lock(sinks_mutex_);
      doubts_ = batch->doubts;
    }
    end_.doubts.insert(doubts_.begin(), doubts_.end());
    made = steps_.add(EngineRows(frames, outcome, first));
    for (NodeId id = 0; id < nodes.size(); ++id) {
      if (nodes[id].publishes(made[id])) label(outputs.emplace_back(made[id].patterns(nodes[id].product)));
      if (nodes[id].is_share) label(shares.emplace_back(made[id].patterns(nodes[id].product)));
    }
  });
  if (!processed) {
    std::unique_lock lock(failure_mutex_);
    const Refusal refusal{.reason = "engine_error", .detail = end_.error.value_or("")};
    lock.unlock();
    refuse(*batch, first, count, refusal);
    return;
  }
  end_.counts.reduced += count;
  if (outcome.uncorrected.value_or(false)) end_.uncorrected += count;

  auto publish = [this, began, batch, frames, arrivals, outputs = std::move(outputs), shares = std::move(shares),
                  made = std::move(made)]() mutable {
    if (!shares.empty()) tell_sinks([&](Sink& sink) { sink.add_shares(frames, shares); });
    add_to_sinks(frames, outputs, arrivals, [&](Sink& sink) { sink.add(frames, outputs); });
    observer_.frames_delivered(frames.size(), std::chrono::steady_clock::now() - began);
    attempt("post-processing", [&] { steps_.pass_on(std::move(made)); });
  };
  if (std::ranges::none_of(nodes,
                           [](const Node& node) { return !node.source && node.timing == StepTiming::with_frames; })) {
    publish();
  } else {
    publisher_.fill(publisher_.reserve(), std::move(publish), 1);
    ++handed_to_publisher_;
  }
  // Only now, since the values of later frames have been waited for.
  reached_ = frames.back().number + 1;
  if (reached_ - described_ != count) describe_unreduced(reached_);
  described_ = reached_;
}

void Delivery::keep_unreduced(UnreducedFrame frame) {
  constexpr std::size_t most_kept = 4096;
  const std::uint64_t next = frame.info.number + 1;
  unreduced_.push_back(std::move(frame));
  if (unreduced_.size() >= most_kept) describe_unreduced(next);
}

void Delivery::describe_unreduced(std::uint64_t end) {
  attempt("joining beamline values", [&] { values_->annotate_lost(end, unreduced_); });
  if (unreduced_.empty()) return;
  std::vector<FrameInfo> frames;
  frames.reserve(unreduced_.size());
  for (UnreducedFrame& frame : std::exchange(unreduced_, {})) frames.push_back(std::move(frame.info));
  publisher_.wait_until_done(handed_to_publisher_);
  tell_sinks([&](Sink& sink) { sink.describe_lost(frames); });
}

void Delivery::publish_later(Patterns output) {
  std::unique_lock lock(sinks_mutex_);
  label(output);
  lock.unlock();
  add_to_sinks({}, {&output, 1}, {}, [&](Sink& sink) { sink.add_later(output); });
}

void Delivery::label(Patterns& output) const {
  output.id = end_.id;
  output.config = config_;
  output.doubts = doubts_;
}

void Delivery::refuse(const FrameBatch& batch, std::size_t first, std::size_t count, const Refusal& refusal) {
  const auto frames = std::span(batch.frames).subspan(first, count);
  const bool rejected = refusal.kind == LostFrame::Kind::rejected;
  if (rejected && !first_refusal_) first_refusal_ = refusal.detail;
  // One cause for a whole series is said once, and a flood of varying ones is thinned.
  if (refusal.detail != last_refusal_) {
    last_refusal_ = refusal.detail;
    const bool of_the_series = refusal.reason == "no_plan" || refusal.reason == "missing_channel" ||
                               (refusal.reason == "wrong_shape" && end_.counts.reduced == 0);
    (of_the_series ? error_log_ : rejection_log_)
        .write(of_the_series ? log::Level::error : log::Level::warning,
               fmt::format("{} {}, frame {} {} ({}): {}", series_word_, end_.id.series, frames.front().number,
                           rejected ? "rejected" : "dropped", refusal.reason, refusal.detail));
  }
  observer_.frames_lost(refusal.kind, refusal.reason, frames.size());
  for (const FrameInfo& frame : frames) lose({.number = frame.number, .kind = refusal.kind, .reason = refusal.reason});
  for (std::size_t index = first; index < first + count; ++index)
    keep_unreduced({batch.frames[index], batch.arrivals[index]});
}

void Delivery::lose(const LostFrame& frame) {
  lost_a_frame_ = true;
  reached_ = std::max(reached_, frame.number + 1);
  ++(frame.kind == LostFrame::Kind::rejected ? end_.counts.rejected : end_.counts.dropped);
  publisher_.wait_until_done(handed_to_publisher_);
  tell_sinks([&](Sink& sink) { sink.lose(frame); });
}

}  // namespace ringstream::stages
