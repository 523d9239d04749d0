#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/memory_limit.hpp"
#include "pipeline/stages/job.hpp"

namespace ringstream::stages {

/// The buffer between the source and the workers, bounded in bytes. Workers take from it in turns.
///
/// A frame never waits while no batch is under way. Otherwise frames wait for the worker that is busy, until there are
/// enough to be worth waking another: every batch costs a dozen calls to the driver and several threads' wake-ups.
class EntryQueue {
 public:
  using Clock = std::chrono::steady_clock;

  /// A run of frames stored alike, or else one event: any entry that is no frame.
  struct WorkerShare {
    std::vector<Frame> frames;
    std::optional<Entry> event;
    /// Stay counted until `release`.
    std::size_t frame_bytes = 0;
    /// The time set by `drop_from` has come.
    bool overdue = false;
  };

  /// `memory` is all that the process may use.
  EntryQueue(std::size_t capacity, Overload overload, std::size_t workers, std::size_t memory = memory_limit());

  /// False if the frame is shed.
  [[nodiscard]] bool push_frame(Frame&& frame);
  /// These are never shed, so they wait once they have used up a reserve beyond the capacity.
  void push_event(Entry entry);
  /// How many entries were ever queued.
  [[nodiscard]] std::uint64_t pushed() const;

  /// Waits until there is something to take and no other worker has the turn. False once the queue is closed and empty.
  [[nodiscard]] bool begin_turn();
  /// Once in a turn: takes a fair share of the waiting frames, but no more than `most`.
  WorkerShare take(std::size_t most);
  /// In the same turn: returns all but its first `kept` frames to the head of the queue.
  void put_back(WorkerShare& taken, std::size_t kept);
  void end_turn();
  /// For each run of frames that was taken. The worker must then come back for another turn. Returns whether
  /// it is at leisure: nothing waits, and there are others to take what comes meanwhile.
  bool release(std::size_t frames, std::size_t bytes);

  /// From now on one idle worker stays awake between the frames of a quick series. Waking it, and warming its core's
  /// caches, would take as long as a card needs for the frame.
  void await_frames_awake();
  void drop_from(Clock::time_point deadline);
  void close();
  [[nodiscard]] PipelineState state() const;

 private:
  void look_out(std::unique_lock<std::mutex>& lock);
  bool merge_into_last(const Entry& entry);
  [[nodiscard]] std::size_t worthwhile_batches() const;
  [[nodiscard]] bool turn_is_due() const;
  void wake_a_worker_if_due(std::unique_lock<std::mutex> lock);

  const std::size_t capacity_;
  const std::size_t reserve_;
  const Overload overload_;
  const std::size_t workers_;
  mutable std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable freed_;
  std::deque<Entry> entries_;
  /// Changed under `mutex_`, and read without it by the worker that looks out.
  std::atomic<std::uint64_t> pushed_ = 0;
  std::size_t waiting_frames_ = 0;
  std::size_t waiting_bytes_ = 0;
  std::size_t busy_workers_ = 0;
  bool turn_taken_ = false;
  std::size_t held_frames_ = 0;
  std::size_t frame_bytes_ = 0;
  std::size_t other_bytes_ = 0;
  std::optional<Clock::time_point> drop_from_;
  bool closed_ = false;

  bool awaits_awake_ = false;
  Clock::time_point last_frame_;
  Clock::time_point awake_until_;
  /// While a worker looks out, no other is woken.
  bool looking_out_ = false;
};

}  // namespace ringstream::stages
