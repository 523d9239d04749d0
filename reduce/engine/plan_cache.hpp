#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "reduce/engine/plan.hpp"

namespace ringstream {

/// What an engine derives from a plan, made once and kept while the plan lives. Thread-safe. `Prepared` must not own
/// its plan. What belonged to a dead plan is freed by the next `get`.
template <typename Prepared>
class PlanCache {
 public:
  /// `make()` returns a `std::shared_ptr<const Prepared>`. While it runs, only callers that want the same thing wait;
  /// if it throws, the next caller tries again. `variant` tells apart several things made of one plan.
  template <typename Make>
  std::shared_ptr<const Prepared> get(const std::shared_ptr<const Plan>& plan, int variant, Make&& make) {
    const std::shared_ptr<Entry> entry = entry_of(plan, variant);
    const std::scoped_lock lock(entry->making);
    if (!entry->prepared) entry->prepared = make();
    return entry->prepared;
  }

 private:
  struct Entry {
    std::weak_ptr<const Plan> plan;
    const Plan* address = nullptr;
    int variant = 0;
    std::mutex making;
    std::shared_ptr<const Prepared> prepared;
  };

  std::shared_ptr<Entry> entry_of(const std::shared_ptr<const Plan>& plan, int variant) {
    // Freeing takes long, so it happens after the lock is released.
    std::vector<std::shared_ptr<Entry>> dead;
    const std::scoped_lock lock(mutex_);
    for (auto& entry : entries_) {
      if (entry->plan.expired()) dead.push_back(std::move(entry));
    }
    std::erase(entries_, nullptr);
    for (const auto& entry : entries_) {
      if (entry->address == plan.get() && entry->variant == variant) return entry;
    }
    auto entry = std::make_shared<Entry>();
    entry->plan = plan;
    entry->address = plan.get();
    entry->variant = variant;
    return entries_.emplace_back(std::move(entry));
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
};

}  // namespace ringstream
