#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/frame.hpp"
#include "pipeline/sink.hpp"

namespace ringstream {

/// What `Pipeline::submit` does when the buffer is full.
enum class Overload : std::uint8_t {
  shed,  ///< Drops the frame and counts it.
  hold,  ///< Waits for room.
};

struct PipelineOptions {
  /// For compressed frames that wait or are being reduced. One frame always fits.
  std::size_t buffer_bytes = std::size_t{2} << 30U;
  Overload overload = Overload::shed;
  /// For compiling recipes, and for the CPU engine that stands in for a failed one. 0 means all cores.
  std::size_t threads = 0;
  /// How long after a failure the engine is tried again.
  std::chrono::milliseconds engine_retry{2000};
  /// A batch that takes longer is a failure of the engine, and is redone on the CPU. 0 means no limit.
  std::chrono::duration<double> hang_timeout{};
  /// Stands in for a failed engine. Without it a CPU engine is made when one is needed.
  std::shared_ptr<Engine> spare_engine;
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
  /// Once only the sinks that defer have yet to get these frames.
  virtual void frames_published(std::span<const Arrival> /*arrivals*/) {}
  /// After the last sink has had them.
  virtual void frames_delivered(std::size_t /*frames*/, Seconds /*took*/) {}
  virtual void frames_lost(LostFrame::Kind /*kind*/, std::string_view /*reason*/, std::uint64_t /*count*/) {}
};

/// What only the source of a series knows about its end.
struct Ending {
  std::string reason = "end";
  /// Numbers skipped between the first and the last frame.
  std::uint64_t missing = 0;
  /// Frames before the first one seen never came, so the series is not complete whatever the counts.
  bool lacks_first_frames = false;
  /// Why its frames cannot be relied on.
  std::optional<std::string> error;
};

/// The rows that wait for a step which runs apart.
struct StepBacklog {
  std::size_t bytes = 0;
  std::chrono::duration<double> longest_wait{};
};

struct PipelineState {
  /// Submitted and not yet through the engine.
  std::size_t buffered_frames = 0;
  std::size_t buffered_bytes = 0;
  /// How long the oldest frame that no worker has taken has waited.
  std::chrono::duration<double> longest_wait{};
  std::uint64_t config = 0;
  /// The engine's error, for as long as batches go to the CPU engine instead.
  std::optional<std::string> engine_error;
  /// Why the newest series has no plan, until it or the request changes.
  std::optional<std::string> plan_error;
  /// The step that is stuck past rescue, so that no frame gets through.
  std::optional<std::string> stall;
  /// Threads that have not come back from the engine. The pipeline's destructor waits for them.
  std::size_t hung_workers = 0;
  /// By product, for those whose last step has one.
  std::map<std::string, StepBacklog> backlogs;
  /// For each detector, the newest recipe of the settings in force. Null until the frames' shape is known.
  std::vector<std::shared_ptr<const Recipe>> recipes;
};

/// For trying a request before any series has come. Its usual sensor stands in where that is left to the header.
inline SeriesHeader trial_header() { return {.sensor_thickness = 450e-6, .sensor_material = "Si"}; }

/// A request that is ready to take over.
struct StagedRequest {
  std::shared_ptr<const ReductionRequest> request;
  /// Null if it must wait for a series to be compiled.
  std::shared_ptr<const Recipe> recipe;
  /// If set, it replaces the header of the series `run`.
  std::shared_ptr<const SeriesHeader> header;
  std::string run;
};

/// A new `RunId::run`: the time, then random digits. Fit for a file name.
std::string new_run_name();
/// What the log calls a series, before its number: "series", or "detector 'NAME', series" for one of several.
std::string series_word(const std::string& detector);
/// The time as `SeriesStart::started` has it.
std::string utc_now();

/// Takes series of compressed frames through an engine to sinks. Batches are reduced on several threads and reach
/// the sinks in the order of submission, on one further thread. Products whose steps run apart follow on other threads.
/// Each frame ends as reduced, rejected or dropped.
///
/// One thread at a time calls `begin`, then `submit` and `lose` by rising frame number, then `end`. None of them
/// waits for the engine, except for room under `Overload::hold`. The other calls are safe from any thread.
class Pipeline {
 public:
  /// The sinks are called in their order. The last two may be null.
  Pipeline(const std::shared_ptr<Engine>& engine, const std::shared_ptr<const ReductionRequest>& request,
           const PipelineOptions& options, std::vector<std::shared_ptr<Sink>> sinks,
           std::shared_ptr<BeamlineValues> values = {}, std::shared_ptr<PipelineObserver> observer = {});
  /// Ends an open series as "shutdown", and drains.
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// Compiles now the recipe that such a series will use, and returns it. Throws `InputError` if there can be none.
  /// Without this call a worker compiles it, and a failure rejects the frames and shows in `SeriesEnd::error`.
  std::shared_ptr<const Recipe> prepare(const SeriesHeader& header, Shape frame);

  /// An empty `id.run` or `started`, or a null `header`, is filled in.
  void begin(SeriesStart start);
  void submit(Frame frame);
  /// A frame that is known to be lost already. Its `reason` must outlive the pipeline.
  void lose(const LostFrame& frame);
  /// Counts as received and rejected an image that has no place among the frames: a duplicate, or one without a
  /// number. Sinks see it only in the counts.
  void reject_unplaced(std::string_view reason);
  void end(Ending ending = {});

  /// Frames submitted from now on are reduced by this request, under the next `config`. The first is 1.
  void reconfigure(StagedRequest staged);
  /// Compiles a request on the caller's thread, for frames like the newest, while those go on being reduced. Throws
  /// `InputError` if it does not fit them; but a calibration for another shape is only refused if it is to apply
  /// `at_once` to an open series. Throws `DeviceError` if a working engine has no room for it.
  [[nodiscard]] StagedRequest stage(std::shared_ptr<const ReductionRequest> request, bool at_once);
  /// The same for a running series whose header has become known.
  [[nodiscard]] StagedRequest stage_header(std::shared_ptr<const ReductionRequest> request, std::string run,
                                           std::shared_ptr<const SeriesHeader> header);
  /// Returns when the sinks have had all that was submitted.
  void drain();
  /// Bounds a drain: from that time on, frames that no worker has taken are dropped as "shutdown".
  void drop_from(std::chrono::steady_clock::time_point deadline);
  [[nodiscard]] PipelineState state() const;

 private:
  class Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace ringstream
