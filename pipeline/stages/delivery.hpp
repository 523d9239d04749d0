#pragma once

#include "core/log.hpp"
#include "pipeline/stages/job.hpp"
#include "pipeline/stages/uncorrected_frames.hpp"

namespace ringstream::stages {

/// The ordered stage: turns engine results into outputs, hands them to the sinks, and keeps each series' counts.
class Delivery {
 public:
  explicit Delivery(const PipelineHooks& hooks) : hooks_(hooks) {}

  void operator()(const SeriesStart& start);
  void operator()(const OverdueStart& overdue);
  void operator()(ReducedBatch batch);
  void operator()(const LostRun& run);
  void operator()(const Unplaced& unplaced);
  void operator()(const Ending& ending);
  void operator()(const NewRequest& /*request*/) {}

 private:
  /// A failure becomes the series' error and stops nothing else.
  template <typename Step>
  bool attempt(std::string_view what, Step step);
  template <typename Call>
  void tell_sinks(Call call);
  template <typename Call>
  void tell_annotators(Call call);

  void begin_counting(const SeriesStart& start);
  void switch_recipe(const ReducedBatch& batch);
  void finish_recipe();
  void deliver_rows(ReducedBatch& batch, std::size_t first, std::size_t count);
  void publish(std::span<const FrameInfo> frames, std::vector<Patterns>& outputs);
  void refuse(std::span<const FrameInfo> frames, const Refusal& refusal);
  void lose(const LostFrame& frame);

  const PipelineHooks& hooks_;
  log::Throttle rejection_log_;
  log::Throttle error_log_;

  SeriesEnd end_;
  bool lost_a_frame_ = false;
  std::optional<std::string> first_refusal_;
  std::string last_refusal_;
  std::uint64_t config_ = 0;
  Doubts doubts_;
  std::shared_ptr<const Recipe> recipe_;
  std::unique_ptr<SeriesReducer> reducer_;
  UncorrectedFrames uncorrected_;
};

}  // namespace ringstream::stages
