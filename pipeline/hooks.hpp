#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/frame.hpp"
#include "pipeline/sink.hpp"

namespace ringstream {

/// Fills in `FrameInfo::values` before frames are post-processed. Called like a `Sink`, on the same thread.
class FrameAnnotator {
 public:
  virtual ~FrameAnnotator() = default;

  virtual void begin(const SeriesStart& /*start*/) {}
  /// `arrivals` has an entry for each frame. A wait holds up every later frame, so bound it from `Arrival::time`.
  virtual void annotate(const RunId& id, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) = 0;
  virtual void end(const RunId& /*id*/) {}
};

/// One batch on its worker's thread.
struct BatchWork {
  const RunId& id;
  std::span<const FrameInfo> frames;
  const Recipe& recipe;
  /// One for each of `Recipe::plans()`, with a chunk for each frame.
  std::span<const Batch> batches;
  Engine& engine;
  Worker& worker;
};

/// The array by which outputs say that they were made without a hook's correction.
inline constexpr std::string_view uncorrected_array = "uncorrected";

struct BatchOutcome {
  /// A host result for each of `Recipe::plans()`.
  std::vector<BatchResult> results;
  /// Further outputs, in host memory, which `Recipe::outputs()` does not describe. An array by frame has a row for
  /// every frame of the batch. The pipeline cuts out those with a fault, and adds `id`, `config` and the arrays
  /// `frame`, `time` and `exposure`.
  std::vector<Patterns> extra;
  /// Set for every batch by a hook that corrects frames. The recipe's outputs then have `uncorrected_array`.
  std::optional<bool> uncorrected;
};

/// What is done with a batch unless a hook does otherwise: `Worker::reduce` for each plan.
BatchOutcome reduce_batch(const BatchWork& work);

/// Stands in for `reduce_batch`, which it may call with other `batches`. Runs on several threads at once, so batches
/// come in no fixed order. If it throws, it is called again with the same frames and the CPU engine.
using BatchHook = std::function<BatchOutcome(const BatchWork&)>;

/// The last frame of a batch, in the first plan's channel. It can be kept without copying the chunk.
struct NewestFrame {
  RunId id;
  std::uint64_t number = 0;
  std::shared_ptr<const Recipe> recipe;
  /// Of one chunk, which `storage` keeps alive.
  Batch batch;
  std::vector<Buffer> storage;
};

/// Hears what a pipeline does, for metrics. Called from any of its threads.
class PipelineObserver {
 public:
  using Seconds = std::chrono::duration<double>;

  virtual ~PipelineObserver() = default;

  virtual void recipe_compiled(Seconds /*took*/) {}
  /// With how long its first frame has waited since it arrived.
  virtual void batch_taken(Seconds /*waited*/) {}
  virtual void batch_reduced(std::size_t /*frames*/, Seconds /*took*/) {}
  virtual void engine_failed() {}
  /// After the last sink has had these frames.
  virtual void frames_delivered(std::span<const Arrival> /*arrivals*/, Seconds /*took*/) {}
  virtual void frames_lost(LostFrame::Kind /*kind*/, std::string_view /*reason*/, std::uint64_t /*count*/) {}
};

struct PipelineHooks {
  /// Called by `Pipeline::begin`, so it must not wait. It may complete the start, and call `reconfigure`.
  std::function<void(SeriesStart&)> before_series;
  /// Called in this order. One that throws is logged, and named in `SeriesEnd::error`; the others go on.
  std::vector<std::shared_ptr<Sink>> sinks;
  std::vector<std::shared_ptr<FrameAnnotator>> annotators;
  BatchHook batch;
  /// How long `batch` may wait for other people's code, on top of `PipelineOptions::hang_timeout`.
  std::chrono::duration<double> batch_allowance{};
  /// Called in frame order, before each batch is reduced. No other batch starts meanwhile, so it must not wait.
  std::function<void(NewestFrame)> newest_frame;
  std::shared_ptr<PipelineObserver> observer;
};

}  // namespace ringstream
