#include "pipeline/stages/engine_guard.hpp"

#include "core/errors.hpp"

namespace ringstream::stages {

EngineGuard::EngineGuard(std::shared_ptr<Engine> engine, const PipelineOptions& options, const Operators* operators,
                         PipelineObserver& observer)
    : engine_(std::move(engine)),
      options_(options),
      operators_(operators),
      observer_(observer),
      spare_(options.spare_engine) {}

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
  BatchOutcome outcome = operators_ != nullptr ? operators_->reduce(work) : reduce_batch(work);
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

}  // namespace ringstream::stages
