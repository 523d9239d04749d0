#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

#include "server/saving/series_writer.hpp"

namespace ringstream {

/// Runs jobs on a `SeriesWriter` in order, on a thread of its own, so that nobody else waits for the disk.
class WriterThread {
 public:
  using Job = std::function<void(SeriesWriter&)>;

  /// A disk that takes longer than `patience` over one job counts as hung.
  WriterThread(SeriesWriter writer, std::shared_ptr<SaveReport> report, std::chrono::duration<double> patience);
  /// Finishes the jobs and closes the file. Gives up on a disk that has hung, and leaves the thread behind.
  ~WriterThread();
  WriterThread(const WriterThread&) = delete;
  WriterThread& operator=(const WriterThread&) = delete;

  /// `bytes` is the memory that the job holds. It is for the caller to keep `queued_bytes` within a limit.
  void push(Job job, std::size_t bytes = 0);
  [[nodiscard]] std::size_t queued_bytes() const;
  /// How long the present job has taken.
  [[nodiscard]] std::chrono::duration<double> busy_for() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::chrono::duration<double> patience_;
  std::thread thread_;
};

}  // namespace ringstream
