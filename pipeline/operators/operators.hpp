#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/operators/operator_queue.hpp"
#include "products/graph.hpp"

namespace ringstream {

/// Throws `InputError` for a name that is taken, or an input that does not exist or cannot be had in time.
void check_operators(std::span<const OperatorSpec> specs, const ReductionRequest& request);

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

/// What an operator that runs before the engine has made of a batch. As in `OperatorJob`; empty if it gave nothing.
struct EarlyOutput {
  std::vector<std::size_t> rows;
  std::vector<Array> output;
  std::vector<Array> published;
};

struct BatchOutcome {
  /// A host result for each of `Recipe::plans()`.
  std::vector<BatchResult> results;
  /// Set if an operator is to correct the frames: whether these lack that, so that their results are NaN.
  std::optional<bool> uncorrected;
  /// By the operator's name.
  std::map<std::string, EarlyOutput> early;
  /// A copy of the first channel's chunks, if an operator will read them later.
  std::optional<CompressedFrames> pixels;
};

/// `Worker::reduce` for each plan.
BatchOutcome reduce_batch(const BatchWork& work);

/// The user's own products, each with the queue to its thread. They are steps of the products' graph, except that one
/// which corrects the frames, and those that it reads, must run before the engine does. The callbacks are called from
/// several threads.
struct Operators {
  using Seconds = std::chrono::duration<double>;

  /// An operator comes after the one that it reads.
  std::vector<std::shared_ptr<OperatorQueue>> queues;
  /// Hears of each batch of each operator, which it is told by its place among `queues`.
  std::function<void(std::size_t index, OperatorOutcome outcome, std::size_t frames, Seconds took)> count;
  std::function<void(std::size_t frames)> count_uncorrected;
  /// Whether waiting any longer for that operator, which has this timeout, would harm the other products.
  std::function<bool(const std::string& name, Seconds timeout)> must_go_on;

  /// In place of `reduce_batch`.
  [[nodiscard]] BatchOutcome reduce(const BatchWork& work) const;
  /// How long `reduce` may wait for the user's code.
  [[nodiscard]] Seconds allowance() const;
  /// Adds a node for each operator. It must not outlive this.
  void add_to(Graph& graph, const RunId& id, std::optional<std::uint32_t> saturation) const;
  /// Gives `rows`, which are the frames from `first` on of that outcome, what those nodes need. An operator that
  /// corrects frames gets the array `applied`: 0 for each frame whose results are NaN for want of its correction.
  void attach(const BatchOutcome& outcome, std::size_t first, EngineRows& rows) const;

  [[nodiscard]] const OperatorSpec& spec(std::size_t index) const { return queues[index]->spec(); }
  /// The one that corrects the frames, after those that it reads. Empty if there is none.
  [[nodiscard]] std::vector<std::size_t> before_engine() const;
  /// Hands over the job if there is one, waits, and counts the outcome. Null unless the operator gave something.
  [[nodiscard]] std::shared_ptr<const OperatorJob> call(std::size_t index, std::optional<OperatorJob> job,
                                                        std::size_t frames) const;
};

/// NaN, or the integer farthest from zero, as saved files have for what is absent.
template <typename T>
constexpr T blank_value() {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_quiet_NaN) return Limits::quiet_NaN();
  return Limits::is_signed ? Limits::min() : Limits::max();
}

}  // namespace ringstream
