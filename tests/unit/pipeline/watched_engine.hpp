#pragma once

#include <atomic>
#include <functional>

#include "reduce/engine/engine.hpp"

namespace ringstream {

/// The CPU engine, which shows each batch to a function first. That may wait or throw.
class WatchedEngine : public Engine {
 public:
  using Watcher = std::function<void(const Batch&)>;

  explicit WatchedEngine(Watcher watcher = {}, std::size_t threads = 1)
      : watcher_(std::move(watcher)), cpu_(make_cpu_engine(threads)) {}

  [[nodiscard]] std::string device() const override { return "test"; }
  [[nodiscard]] std::string description() const override { return {}; }
  [[nodiscard]] Memory memory() const override { return Memory::host; }
  [[nodiscard]] std::size_t useful_workers() const override { return cpu_->useful_workers(); }
  [[nodiscard]] std::size_t useful_batch(const Plan& plan) const override { return cpu_->useful_batch(plan); }
  void prepare(const std::shared_ptr<const Plan>& plan, DataType type) override { cpu_->prepare(plan, type); }
  std::unique_ptr<Worker> make_worker() override {
    ++workers_made_;
    return std::make_unique<WatchedWorker>(cpu_->make_worker(), watcher_);
  }
  [[nodiscard]] int workers_made() const { return workers_made_; }
  Buffer allocate_input(std::size_t bytes) override { return cpu_->allocate_input(bytes); }

 private:
  class WatchedWorker final : public Worker {
   public:
    WatchedWorker(std::unique_ptr<Worker> worker, const Watcher& watcher)
        : worker_(std::move(worker)), watcher_(watcher) {}

    BatchResult reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where) override {
      if (watcher_) watcher_(batch);
      return worker_->reduce(plan, batch, where);
    }
    DenseFrames decompress(const Batch& batch, Memory where) override { return worker_->decompress(batch, where); }
    SparseFrames sparsify(const std::shared_ptr<const Plan>& plan, const Batch& batch, double cut,
                          Memory where) override {
      return worker_->sparsify(plan, batch, cut, where);
    }
    void carry_flags(const Batch& raw, const Buffer& dense, DataType type) override {
      worker_->carry_flags(raw, dense, type);
    }
    Buffer gather(const StridedFrames& frames) override { return worker_->gather(frames); }
    Buffer copy(Bytes bytes, Memory from, Memory to) override { return worker_->copy(bytes, from, to); }
    [[nodiscard]] std::uintptr_t stream() const override { return worker_->stream(); }
    void wait_for(std::uintptr_t other_stream) override { worker_->wait_for(other_stream); }

   private:
    std::unique_ptr<Worker> worker_;
    const Watcher& watcher_;
  };

  Watcher watcher_;
  std::shared_ptr<Engine> cpu_;
  std::atomic<int> workers_made_ = 0;
};

}  // namespace ringstream
