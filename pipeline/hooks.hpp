#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/frame.hpp"
#include "pipeline/sink.hpp"

namespace ringstream {

/// Fills in `FrameInfo::values` before any step reads them. Called in frame order, on one thread.
class FrameAnnotator {
 public:
  virtual ~FrameAnnotator() = default;

  virtual void begin(const SeriesStart& /*start*/) {}
  /// `arrivals` has an entry for each frame. A wait holds up every later frame, so bound it from `Arrival::time`.
  virtual void annotate(const RunId& id, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) = 0;
  virtual void end(const RunId& /*id*/) {}
};

/// The user's own products: see operators/operators.hpp.
struct Operators;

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
  /// Called in this order. One that throws is logged, and named in `SeriesEnd::error`; the others go on.
  std::vector<std::shared_ptr<Sink>> sinks;
  std::vector<std::shared_ptr<FrameAnnotator>> annotators;
  /// May be null.
  std::shared_ptr<const Operators> operators;
  /// Called in frame order, before each batch is reduced. No other batch starts meanwhile, so it must not wait.
  std::function<void(NewestFrame)> newest_frame;
  std::shared_ptr<PipelineObserver> observer;
};

}  // namespace ringstream
