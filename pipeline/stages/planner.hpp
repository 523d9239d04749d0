#pragma once

#include <atomic>
#include <mutex>

#include "pipeline/stages/job.hpp"

namespace ringstream::stages {

/// Finds the recipe for the frames of a series, and judges whether frames fit it. One thread at a time may call it,
/// except for `prepare`, `stage`, `find_plans`, `config` and `error`.
class Planner {
 public:
  Planner(std::shared_ptr<Engine> engine, std::shared_ptr<const ReductionRequest> request, std::size_t threads,
          PipelineObserver& observer, std::function<bool()> engine_hangs);

  /// The last recipe if it serves, else a new one. Throws `InputError`.
  std::shared_ptr<const Recipe> prepare(const SeriesHeader& header, Shape frame) {
    return attempt(header, frame).recipe;
  }
  /// Fills in the recipe, without holding up the other calls. See `Pipeline::stage`.
  void stage(StagedRequest& staged, bool must_fit_newest, bool engine_works);
  [[nodiscard]] std::uint64_t config() const { return config_; }
  [[nodiscard]] std::optional<std::string> error() const;
  /// Of the request in force; null if none has been compiled.
  [[nodiscard]] std::shared_ptr<const Recipe> newest_recipe() const;

  void begin(const SeriesStart& start);
  void use(const StagedRequest& staged);
  [[nodiscard]] std::size_t largest_batch() const { return largest_batch_; }
  /// The frames, which are stored alike, as an engine takes them, or why it cannot.
  FrameBatch assign(std::span<const Frame> frames);
  /// Gives a batch the plans of its pose, which may have to be built, or else a refusal.
  void find_plans(FrameBatch& batch);

 private:
  /// The last frames that a recipe was sought for, and what came of it.
  struct Attempt {
    SeriesHeader header = trial_header();
    Shape frame;
    std::shared_ptr<const Recipe> recipe;
    std::optional<std::string> error;
    PixelMeaning meaning;
  };

  /// Gives `target` a recipe for the request: the one that it has, if that is `reusable` and serves. Throws
  /// `InputError`.
  void compile(const std::shared_ptr<const ReductionRequest>& request, Attempt& target, bool reusable, ThreadPool& pool,
               bool engine_must_take_it);
  void prepare_on_engine(std::span<const ChannelPlan> plans, const Batch& sample, bool engine_must_take_it);
  Attempt attempt(const SeriesHeader& header, Shape frame);
  /// Returns the refusal of a frame that lacks a channel of the recipe.
  std::optional<Refusal> note_channels(const Frame& frame);
  void forget_recipe();
  std::optional<Refusal> adopt_shape_of(const ChannelImage& image);

  const std::shared_ptr<Engine> engine_;
  PipelineObserver& observer_;
  /// A call of the engine would then hang too.
  const std::function<bool()> engine_hangs_;
  std::atomic<std::uint64_t> config_ = 1;

  std::mutex compiling_;
  ThreadPool pool_;
  std::shared_ptr<const ReductionRequest> request_;
  std::shared_ptr<const Recipe> last_compiled_;
  std::uint64_t last_compiled_config_ = 0;

  const std::size_t threads_;
  mutable std::mutex noting_;
  std::optional<Attempt> newest_;
  std::weak_ptr<const Recipe> newest_recipe_;
  /// Of this series' newest frame. A series that was joined late has no header to name them.
  std::vector<std::string> channels_;
  std::optional<std::string> channel_error_;

  SeriesStart series_;
  /// Null until a frame of this series has fitted.
  std::shared_ptr<const Recipe> recipe_;
  Doubts doubts_;
  PixelMeaning meaning_;
  std::size_t largest_batch_ = 1;
  std::vector<std::pair<Shape, Refusal>> refused_shapes_;
  std::vector<std::string> last_warnings_;
};

}  // namespace ringstream::stages
