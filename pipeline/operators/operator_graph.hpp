#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/hooks.hpp"
#include "pipeline/operators/operator_queue.hpp"

namespace ringstream {

/// Throws `InputError` for a name that is taken, or an input that does not exist or cannot be had in time.
void check_operators(std::span<const OperatorSpec> specs, const ReductionRequest& request);

/// Operators, each with its queue, around the built-in reductions. The callbacks are called from several threads.
struct OperatorGraph {
  using Seconds = std::chrono::duration<double>;

  /// An operator comes after the one that it reads.
  std::vector<std::shared_ptr<OperatorQueue>> queues;
  /// Hears of each batch of each operator, which it is told by its place among `queues`.
  std::function<void(std::size_t index, OperatorOutcome outcome, std::size_t frames, Seconds took)> count;
  std::function<void(std::size_t frames)> count_uncorrected;
  /// Whether waiting any longer for an operator with this timeout would harm the built-in reductions.
  std::function<bool(Seconds timeout)> must_go_on;
};

/// A `BatchHook`. An operator that is to be integrated also gives the array `applied`: 0 for each frame whose
/// results are NaN for want of its correction. Whatever comes from the integration then has `uncorrected_array`.
BatchOutcome reduce_with_operators(const OperatorGraph& graph, const BatchWork& work);

}  // namespace ringstream
