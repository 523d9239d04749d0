#pragma once

#include <atomic>
#include <mutex>

#include "core/log.hpp"
#include "pipeline/stages/planner.hpp"

namespace ringstream::stages {

/// Runs batches on the chosen engine, and on the CPU engine for as long as that one fails. Thread-safe.
class EngineGuard {
 public:
  /// One thread's workers.
  struct Workers {
    std::unique_ptr<Worker> chosen;
    std::unique_ptr<Worker> spare;
  };

  EngineGuard(std::shared_ptr<Engine> engine, const PipelineOptions& options, BatchHook hook,
              PipelineObserver& observer);

  /// Made ahead, so that the first batch does not wait for it.
  Workers make_workers();
  /// Gives the batch an outcome or a refusal.
  void reduce(const Planner::Assignment& assignment, ReducedBatch& batch, Workers& workers);
  [[nodiscard]] std::optional<std::string> error() const;

 private:
  using Clock = std::chrono::steady_clock;

  BatchOutcome run_on(Engine& engine, std::unique_ptr<Worker>& worker, const Planner::Assignment& assignment,
                      std::span<const FrameInfo> frames) const;
  bool worth_trying();
  void note_failure(std::string_view what);
  void note_success(Clock::time_point began);
  Engine& spare_engine();

  const std::shared_ptr<Engine> engine_;
  const PipelineOptions options_;
  const BatchHook hook_;
  PipelineObserver& observer_;
  log::Throttle failure_log_;

  std::atomic<bool> failing_ = false;
  mutable std::mutex mutex_;
  std::optional<std::string> error_;
  Clock::time_point last_try_;
  std::shared_ptr<Engine> spare_;
};

}  // namespace ringstream::stages
