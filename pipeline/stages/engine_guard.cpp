#include "pipeline/stages/engine_guard.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace ringstream {

BatchOutcome reduce_batch(const BatchWork& work) {
  BatchOutcome outcome;
  for (std::size_t index = 0; index < work.batches.size(); ++index) {
    outcome.results.push_back(work.worker.reduce(work.recipe.plans()[index].plan, work.batches[index], Memory::host));
  }
  return outcome;
}

namespace stages {
namespace {

bool fits_batch(const Array& array, std::size_t frames) {
  std::size_t bytes = size_of(array.type);
  for (const std::size_t length : array.shape) bytes *= length;
  return array.data.memory() == Memory::host && array.data.size() == bytes && array.dims.size() == array.shape.size() &&
         (!array.per_frame() || array.shape.front() == frames);
}

/// A hook is other people's code, and what it returns is sliced and published.
void check_outcome(const BatchOutcome& outcome, const BatchWork& work) {
  const std::size_t frames = work.frames.size();
  const auto covers_batch = [frames](const BatchResult& result) { return result.faults.size() == frames; };
  if (outcome.results.size() != work.batches.size() || !std::ranges::all_of(outcome.results, covers_batch)) {
    throw Error("the results do not cover the batch of {} frames", frames);
  }
  for (const Patterns& extra : outcome.extra) {
    for (const Array& array : extra.arrays) {
      if (fits_batch(array, frames)) continue;
      throw Error("array {} of {} does not fit its shape or the batch of {} frames", array.name, extra.name, frames);
    }
  }
}

}  // namespace

EngineGuard::EngineGuard(std::shared_ptr<Engine> engine, const PipelineOptions& options, BatchHook hook,
                         PipelineObserver& observer)
    : engine_(std::move(engine)),
      options_(options),
      hook_(hook ? std::move(hook) : BatchHook(reduce_batch)),
      observer_(observer) {}

EngineGuard::Workers EngineGuard::make_workers() {
  if (hung_ > 0) return {};
  try {
    return {.chosen = engine_->make_worker()};
  } catch (const std::exception& error) {
    note_failure(error.what());
    return {};
  }
}

BatchOutcome EngineGuard::run_on(Engine& engine, std::unique_ptr<Worker>& worker, const Planner::Assignment& assignment,
                                 std::span<const FrameInfo> frames) const {
  // A worker that throws is in an unknown state, so it is only handed back after a success.
  std::unique_ptr<Worker> in_use = worker ? std::move(worker) : engine.make_worker();
  const BatchWork work{assignment.id, frames, *assignment.recipe, assignment.batches, engine, *in_use};
  const auto began = Clock::now();
  BatchOutcome outcome = hook_(work);
  check_outcome(outcome, work);
  observer_.batch_reduced(frames.size(), Clock::now() - began);
  worker = std::move(in_use);
  return outcome;
}

void EngineGuard::reduce(const Planner::Assignment& assignment, ReducedBatch& batch, Workers& workers) {
  if (worth_trying()) {
    try {
      const auto began = Clock::now();
      batch.outcome = run_on(*engine_, workers.chosen, assignment, batch.frames);
      note_success(began);
      return;
    } catch (const std::exception& error) {
      note_failure(error.what());
    }
  }
  reduce_on_spare(assignment, batch, workers);
}

void EngineGuard::reduce_on_spare(const Planner::Assignment& assignment, ReducedBatch& batch, Workers& workers) {
  try {
    batch.outcome = run_on(spare_engine(), workers.spare, assignment, batch.frames);
  } catch (const std::exception& error) {
    batch.refusal = {.reason = "engine_error", .detail = error.what()};
  }
}

bool EngineGuard::worth_trying() {
  if (!failing_) return true;
  if (hung_ > 0) return false;
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_try_ < options_.engine_retry) return false;
  last_try_ = Clock::now();
  return true;
}

void EngineGuard::note_hang() {
  ++hung_;
  note_failure(fmt::format("a batch hangs, or takes over {:g} s", options_.hang_timeout.count()));
}

void EngineGuard::note_failure(std::string_view what) {
  const std::string error = fmt::format("{} failed: {}", engine_->device(), what);
  failure_log_.write(log::Level::error, error + "; the CPU stands in");
  observer_.engine_failed();
  const std::scoped_lock lock(mutex_);
  error_ = error;
  last_try_ = Clock::now();
  failing_ = true;
}

void EngineGuard::note_success(Clock::time_point began) {
  if (!failing_) return;
  const std::scoped_lock lock(mutex_);
  // A batch that was under way before the failure proves nothing.
  if (!error_ || began < last_try_) return;
  error_.reset();
  failing_ = false;
  failure_log_.write(log::Level::info, fmt::format("{} works again", engine_->device()));
}

Engine& EngineGuard::spare_engine() {
  const std::scoped_lock lock(mutex_);
  if (!spare_) spare_ = make_cpu_engine(options_.threads);
  return *spare_;
}

std::optional<std::string> EngineGuard::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

}  // namespace stages
}  // namespace ringstream
