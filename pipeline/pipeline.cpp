#include "pipeline/pipeline.hpp"

#include <fmt/chrono.h>

#include <random>
#include <thread>

#include "core/control_groups.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "pipeline/stages/delivery.hpp"
#include "pipeline/stages/engine_guard.hpp"
#include "pipeline/stages/entry_queue.hpp"
#include "pipeline/stages/planner.hpp"
#include "pipeline/stages/pose_stage.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

using namespace stages;

std::string new_run_name() {
  // Counting from a random start keeps names apart both within a process and between processes.
  static std::atomic<std::uint32_t> serial = std::random_device()();
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  return fmt::format("{:%Y%m%dT%H%M%SZ}-{:08x}", fmt::gmtime(now), serial++);
}

std::string series_word(const std::string& detector) {
  return detector.empty() ? "series" : fmt::format("detector '{}', series", detector);
}

std::string utc_now() {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(second)),
                     (now - second).count());
}

/// source -> `queue` -> workers, which take turns at `planner` and `poses` -> `in_order` -> `delivery`
class Pipeline::Stages {
 public:
  Stages(const std::shared_ptr<Engine>& engine, const std::shared_ptr<const ReductionRequest>& request,
         const PipelineOptions& options, std::vector<std::shared_ptr<Sink>> sinks,
         std::shared_ptr<BeamlineValues> values, std::shared_ptr<PipelineObserver> given_observer)
      : observer(std::move(given_observer)),
        queue(options.buffer_bytes, options.overload, worker_count(*engine)),
        planner(engine, request, options.threads, *observer, [this] { return guard.hung() > 0; }),
        poses(values),
        guard(engine, options, *observer),
        delivery(std::move(sinks), std::move(values), *observer, options.buffer_bytes, request->detector),
        in_order("deliver", 2 * worker_count(*engine) + 2),
        watch(hang_timeout(options.hang_timeout, *request, *engine)) {
    // Files, the CPU engine and small machines have better uses for a core.
    if (options.overload == Overload::shed && engine->memory() == Memory::device && has_cores_to_spare()) {
      queue.await_frames_awake();
    }
    try {
      const std::size_t count = worker_count(*engine);
      const std::scoped_lock lock(workers_mutex_);
      for (std::size_t index = 0; index < count; ++index) workers_.emplace_back([this, index] { work(index); });
    } catch (...) {
      finish();
      throw;
    }
  }

  ~Stages() { finish(); }

  void require_series(bool open, std::string_view call) const {
    if (series_open != open) throw Error("Pipeline::{} was called with {} series open", call, open ? "no" : "a");
  }

  const std::shared_ptr<PipelineObserver> observer;
  EntryQueue queue;
  Planner planner;
  PoseStage poses;
  EngineGuard guard;
  Delivery delivery;
  ReorderBuffer in_order;
  HangWatch watch;
  log::Throttle shed_log;
  std::atomic<bool> series_open = false;
  bool shedding = false;

 private:
  /// A batch between `queue` and `in_order`. Shared, since a worker that hangs may still read it once relieved.
  struct Task {
    ReorderBuffer::Place& place;
    EntryQueue::WorkerShare taken;
    FrameBatch batch;
  };

  static HangWatch::Seconds hang_timeout(HangWatch::Seconds timeout, const ReductionRequest& request,
                                         const Engine& engine) {
    if (timeout == HangWatch::Seconds::zero()) return {};
    // The workers' batches may each wait for all the others in an operator.
    for (const Reduction& one : request.reductions) timeout += one.needs.wait_before_engine * worker_count(engine);
    return timeout;
  }

  static std::size_t worker_count(const Engine& engine) { return std::max<std::size_t>(1, engine.useful_workers()); }

  void finish() {
    queue.close();
    in_order.wait_until_done(queue.pushed());
    watch.stop();
    workers_.clear();
  }

  void work(std::size_t index) {
    name_this_thread(fmt::format("reduce-{}", index));
    EngineGuard::Workers workers = first_workers();
    while (queue.begin_turn()) {
      // Frames that arrive while `in_order` is full still join this batch.
      ReorderBuffer::Place& place = in_order.reserve();
      EntryQueue::WorkerShare taken = queue.take(planner.largest_batch());
      HangWatch::Step planning(watch, "building a plan");
      if (taken.event) {
        pass_on(place, std::move(*taken.event), taken.overdue);
        queue.end_turn();
        continue;
      }
      FrameBatch batch = taken.overdue ? too_late() : planner.assign(taken.frames);
      if (batch.recipe) delivery.preview(newest_of(batch, taken.frames.back()));
      std::ignore = planning.finish();
      cut_to_one_pose(batch, taken);
      queue.end_turn();

      observer->batch_taken(std::chrono::steady_clock::now() - taken.frames.front().arrival.time);
      if (batch.find_plans) {
        // Other workers go on meanwhile, with the frames of this pose's neighbours.
        const HangWatch::Step building(watch, "building a plan");
        planner.find_plans(batch);
      }
      const bool refused = std::holds_alternative<Refusal>(batch.verdict);
      batch.frames.reserve(taken.frames.size());
      batch.arrivals.reserve(taken.frames.size());
      for (Frame& frame : taken.frames) {
        batch.frames.push_back(std::move(frame.info));
        batch.arrivals.push_back(std::move(frame.arrival));
      }
      const auto task = std::make_shared<Task>(Task{place, std::move(taken), std::move(batch)});
      if (!refused && !reduce(task, index, workers)) return;
      task->taken.frames.clear();
      hand_in(*task, std::move(task->batch));
    }
  }

  void cut_to_one_pose(FrameBatch& batch, EntryQueue::WorkerShare& taken) {
    if (!batch.recipe || !batch.recipe->provenance().motion) {
      poses.pass_over(batch);
      taken_entries_ += taken.frames.size();
      if (batch.recipe) values_are_free_after_ = taken_entries_;
      return;
    }
    in_order.wait_until_done(values_are_free_after_);
    queue.put_back(taken, poses.cut(batch, taken.frames));
    taken_entries_ += taken.frames.size();
  }

  EngineGuard::Workers first_workers() {
    const HangWatch::Step step(watch, "starting a worker");
    return guard.make_workers();
  }

  /// False if it hung for so long that another thread has taken this one's place.
  bool reduce(const std::shared_ptr<Task>& task, std::size_t index, EngineGuard::Workers& workers) {
    HangWatch::Step step(watch, "a batch", [this, &task, index] { relieve(task, index); });
    Verdict verdict = guard.reduce(task->batch, workers);
    if (!step.finish()) {
      guard.note_hang_over();
      return false;
    }
    task->batch.verdict = std::move(verdict);
    return true;
  }

  /// A thread cannot be called back from a driver, so a new one redoes its batch and carries on.
  void relieve(const std::shared_ptr<Task>& task, std::size_t index) {
    guard.note_hang();
    const std::scoped_lock lock(workers_mutex_);
    workers_.emplace_back([this, hung = task, index]() mutable {
      redo(*std::exchange(hung, nullptr));
      work(index);
    });
  }

  void redo(const Task& task) {
    HangWatch::Step step(watch, "a batch on the CPU");
    EngineGuard::Workers workers;
    FrameBatch batch = task.batch;
    batch.verdict = guard.reduce_on_spare(batch, workers);
    // Handing in may deliver, and a slow sink is no stall.
    std::ignore = step.finish();
    hand_in(task, std::move(batch));
  }

  void hand_in(const Task& task, FrameBatch batch) {
    const std::size_t count = batch.frames.size();
    batch.plans.clear();
    auto deliver = std::bind_front(&Delivery::add_batch, &delivery, std::make_shared<FrameBatch>(std::move(batch)));
    if (queue.release(count, task.taken.frame_bytes)) {
      in_order.run_or_fill(task.place, std::move(deliver), count);
    } else {
      in_order.fill(task.place, std::move(deliver), count);
    }
  }

  void pass_on(ReorderBuffer::Place& place, Entry event, bool overdue) {
    ++taken_entries_;
    if (const auto* start = std::get_if<SeriesStart>(&event)) {
      if (!overdue) planner.begin(*start);
      poses.begin_series();
      values_are_free_after_ = taken_entries_;
    }
    if (const auto* staged = std::get_if<StagedRequest>(&event)) planner.use(*staged);
    in_order.fill(place, std::bind_front(&Delivery::add_event, &delivery, std::move(event), overdue), 1);
  }

  static NewestFrame newest_of(const FrameBatch& planned, const Frame& last) {
    const Batch& batch = planned.channels.front();
    NewestFrame newest{.id = planned.id,
                       .number = last.info.number,
                       .recipe = planned.recipe,
                       .batch = {.format = batch.format,
                                 .saturation = batch.saturation,
                                 .chunks = {batch.chunks.back()},
                                 .meaning = batch.meaning},
                       .storage = {last.storage}};
    for (const ChannelImage& image : last.channels) {
      if (!image.joined.empty()) newest.storage.push_back(image.joined);
    }
    return newest;
  }

  static FrameBatch too_late() {
    return {.verdict = Refusal{LostFrame::Kind::dropped, "shutdown", "there was no time left to reduce it"}};
  }

  /// These two belong to the worker that has the turn. It may join values itself only once `delivery` is through so
  /// many entries: the start of the series, and the frames whose values were left to it.
  std::uint64_t values_are_free_after_ = 0;
  std::uint64_t taken_entries_ = 0;
  std::mutex workers_mutex_;
  std::vector<std::jthread> workers_;
};

Pipeline::Pipeline(const std::shared_ptr<Engine>& engine, const std::shared_ptr<const ReductionRequest>& request,
                   const PipelineOptions& options, std::vector<std::shared_ptr<Sink>> sinks,
                   std::shared_ptr<BeamlineValues> values, std::shared_ptr<PipelineObserver> observer) {
  if (!values) values = std::make_shared<BeamlineValues>();
  if (!observer) observer = std::make_shared<PipelineObserver>();
  stages_ =
      std::make_unique<Stages>(engine, request, options, std::move(sinks), std::move(values), std::move(observer));
}

Pipeline::~Pipeline() {
  try {
    if (stages_->series_open) end({.reason = "shutdown"});
  } catch (const std::exception& error) {
    log::write(log::Level::error, error.what());
  }
}

std::shared_ptr<const Recipe> Pipeline::prepare(const SeriesHeader& header, Shape frame) {
  return stages_->planner.prepare(header, frame);
}

void Pipeline::begin(SeriesStart start) {
  stages_->require_series(false, "begin");
  if (start.id.run.empty()) start.id.run = new_run_name();
  if (start.started.empty()) start.started = utc_now();
  if (!start.header) start.header = std::make_shared<SeriesHeader>();
  if (start.clock.empty()) start.clock = start.header->start_time ? "header" : "none";
  stages_->queue.push_event(std::move(start));
  stages_->series_open = true;
  stages_->shedding = false;
}

void Pipeline::submit(Frame frame) {
  stages_->require_series(true, "submit");
  const std::uint64_t number = frame.info.number;
  if (frame.channels.empty()) throw Error("frame {} has no channel", number);
  const bool was_shedding = std::exchange(stages_->shedding, !stages_->queue.push_frame(std::move(frame)));
  if (!stages_->shedding) return;
  if (!was_shedding) {
    stages_->shed_log.write(log::Level::warning, fmt::format("the buffer is full: dropping from frame {}", number));
  }
  LostRun lost{.first = {.number = number, .kind = LostFrame::Kind::dropped, .reason = "overload"}};
  // NOLINTNEXTLINE(bugprone-use-after-move): a frame that is shed has not been moved.
  lost.known.push_back({std::move(frame.info), std::move(frame.arrival)});
  stages_->observer->frames_lost(lost.first.kind, lost.first.reason, 1);
  stages_->queue.push_event(std::move(lost));
}

void Pipeline::lose(const LostFrame& frame) {
  stages_->require_series(true, "lose");
  stages_->observer->frames_lost(frame.kind, frame.reason, 1);
  LostRun lost{.first = {.number = frame.number, .kind = frame.kind, .reason = frame.reason}};
  if (frame.info) lost.known.push_back({.info = *frame.info});
  stages_->queue.push_event(std::move(lost));
}

void Pipeline::reject_unplaced(std::string_view reason) {
  stages_->require_series(true, "reject_unplaced");
  stages_->observer->frames_lost(LostFrame::Kind::rejected, reason, 1);
  stages_->queue.push_event(LostRun{.unplaced = true});
}

void Pipeline::end(Ending ending) {
  stages_->require_series(true, "end");
  stages_->queue.push_event(std::move(ending));
  stages_->series_open = false;
}

void Pipeline::reconfigure(StagedRequest staged) { stages_->queue.push_event(std::move(staged)); }

StagedRequest Pipeline::stage(std::shared_ptr<const ReductionRequest> request, bool at_once) {
  StagedRequest staged{.request = std::move(request)};
  stages_->planner.stage(staged, at_once && stages_->series_open, !stages_->guard.error());
  return staged;
}

StagedRequest Pipeline::stage_header(std::shared_ptr<const ReductionRequest> request, std::string run,
                                     std::shared_ptr<const SeriesHeader> header) {
  StagedRequest staged{.request = std::move(request), .header = std::move(header), .run = std::move(run)};
  stages_->planner.stage(staged, true, false);
  return staged;
}

void Pipeline::drain() {
  stages_->in_order.wait_until_done(stages_->queue.pushed());
  stages_->delivery.wait_until_idle();
}

void Pipeline::drop_from(std::chrono::steady_clock::time_point deadline) { stages_->queue.drop_from(deadline); }

PipelineState Pipeline::state() const {
  PipelineState state = stages_->queue.state();
  state.config = stages_->planner.config();
  state.plan_error = stages_->planner.error();
  state.recipes = {stages_->planner.newest_recipe()};
  state.engine_error = stages_->guard.error();
  state.stall = stages_->watch.stall();
  state.hung_workers = stages_->guard.hung();
  state.backlogs = stages_->delivery.backlogs();
  return state;
}

}  // namespace ringstream
