#pragma once

#include <atomic>

#include "core/log.hpp"
#include "pipeline/stages/job.hpp"
#include "pipeline/stages/reorder_buffer.hpp"
#include "pipeline/stages/step_runner.hpp"

namespace ringstream::stages {

/// The ordered stage: takes engine results through the steps to the sinks, and keeps each series' counts. Where steps
/// go with the frames, a further thread publishes each batch while the next is worked on. Without such steps there is
/// nothing to gain by that, and the caller's thread publishes.
class Delivery {
 public:
  Delivery(std::vector<std::shared_ptr<Sink>> sinks, std::shared_ptr<BeamlineValues> values, PipelineObserver& observer,
           std::size_t buffer_bytes, const std::string& detector = {});

  /// An `overdue` series was reached too late in a shutdown for any of its frames to be reduced.
  void add_event(const Entry& event, bool overdue);
  void add_batch(const std::shared_ptr<FrameBatch>& batch);

  // These are safe from any thread.
  void preview(const NewestFrame& frame) const;
  void wait_until_idle();
  [[nodiscard]] std::map<std::string, StepBacklog> backlogs() const { return steps_.backlogs(); }

 private:
  /// A failure becomes the series' error and stops nothing else.
  template <typename Work>
  bool attempt(std::string_view what, Work work);
  void note_failure(std::string_view what, const std::exception& error);
  template <typename Call>
  void tell_sinks(Call call);
  /// Calls `add` with each sink, and last with those that defer these rows.
  template <typename Add>
  void add_to_sinks(std::span<const FrameInfo> frames, std::span<const Patterns> patterns,
                    std::span<const Arrival> arrivals, Add add);

  void begin(const SeriesStart& start, bool overdue);
  void end(const Ending& ending);
  void switch_recipe(const FrameBatch& batch);
  void finish_recipe();
  void deliver_rows(const std::shared_ptr<FrameBatch>& batch, std::size_t first, std::size_t count);
  void publish_later(Patterns output);
  void label(Patterns& output) const;
  void refuse(const FrameBatch& batch, std::size_t first, std::size_t count, const Refusal& refusal);
  void keep_unreduced(UnreducedFrame frame);
  /// Tells the sinks the values of the frames before `end` that have no results.
  void describe_unreduced(std::uint64_t end);
  void lose(const LostFrame& frame);

  const std::vector<std::shared_ptr<Sink>> sinks_;
  const std::shared_ptr<BeamlineValues> values_;
  PipelineObserver& observer_;
  /// What the log calls a series, before its number.
  const std::string series_word_;
  log::Throttle rejection_log_;
  log::Throttle error_log_;

  // The steps' threads publish too.
  /// For calls of the sinks, and `doubts_`.
  std::mutex sinks_mutex_;
  /// For `end_.error` and `end_.complete`.
  std::mutex failure_mutex_;

  SeriesEnd end_;
  bool lost_a_frame_ = false;
  std::vector<UnreducedFrame> unreduced_;
  /// The frames before it were reduced, or have been described.
  std::uint64_t described_ = 0;
  /// One past the last frame that was reduced or lost.
  std::uint64_t reached_ = 0;
  std::optional<std::string> first_refusal_;
  std::string last_refusal_;
  std::uint64_t config_ = 0;
  Doubts doubts_;
  std::shared_ptr<const Recipe> recipe_;
  StepRunner steps_;
  std::atomic<std::uint64_t> handed_to_publisher_ = 0;
  ReorderBuffer publisher_{"sinks", 2};
};

}  // namespace ringstream::stages
