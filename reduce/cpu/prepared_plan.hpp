#pragma once

#include <mutex>

#include "reduce/cpu/dense_integration.hpp"
#include "reduce/cpu/striped_matrix.hpp"
#include "reduce/engine/plan_cache.hpp"

namespace ringstream::cpu {

/// Has one of the two.
struct PreparedIntegration {
  std::shared_ptr<const StripedMatrix> striped;
  std::shared_ptr<const DenseMatrix> dense;
};

/// Bins of one integration that one thread finishes.
struct BinTask {
  std::size_t integration;
  BinRange bins;
};

struct PreparedPlan {
  Stripes stripes;
  std::vector<PreparedIntegration> integrations;
  std::vector<BinTask> bin_tasks;
  std::size_t unmasked_pixels = 0;
  /// Whether anything is summed tile by tile, and whether anything needs whole frames.
  bool tiled = false;
  bool dense = false;
  /// The memory for one frame's accumulators.
  std::size_t sums_bytes = 0;
};

/// Prepares each plan once. A linear integration that a living plan has already is shared. Thread-safe.
class PlanPreparer {
 public:
  explicit PlanPreparer(ThreadPool& threads) : threads_(threads) {}

  std::shared_ptr<const PreparedPlan> get(const std::shared_ptr<const Plan>& plan, DataType type);

 private:
  struct SharedMatrix {
    Integration source;
    Mask mask;
    StripedMatrix striped;
  };

  PreparedPlan prepare(const Plan& plan, bool floats);
  std::shared_ptr<const StripedMatrix> striped(const Integration& integration, const Mask& mask,
                                               const Stripes& stripes);

  ThreadPool& threads_;
  PlanCache<PreparedPlan> plans_;
  std::mutex matrices_mutex_;
  std::vector<std::weak_ptr<const SharedMatrix>> matrices_;
};

}  // namespace ringstream::cpu
