#include "server/saving/writer_thread.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "pipeline/thread_name.hpp"

namespace ringstream {

struct WriterThread::Shared {
  using Clock = std::chrono::steady_clock;

  /// What a job costs beside the data that it holds.
  static constexpr std::size_t job_bytes = 256;

  Shared(SeriesWriter series_writer, std::shared_ptr<SaveReport> save_report)
      : writer(std::move(series_writer)), report(std::move(save_report)) {}

  void run();

  SeriesWriter writer;
  std::shared_ptr<SaveReport> report;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<Job, std::size_t>> jobs;
  std::size_t bytes = 0;
  std::optional<Clock::time_point> busy_since;
  bool stopping = false;
  bool stopped = false;
};

void WriterThread::Shared::run() {
  name_this_thread("save");
  std::unique_lock lock(mutex);
  while (!stopping || !jobs.empty()) {
    std::pair<Job, std::size_t> next{
        [](SeriesWriter& idle) { idle.write([](nexus::NexusFile& file) { file.flush_if_due(); }); }, 0};
    if (changed.wait_for(lock, nexus::NexusFile::flush_interval, [&] { return !jobs.empty(); })) {
      next = std::move(jobs.front());
      jobs.pop_front();
    }
    busy_since = Clock::now();
    lock.unlock();
    std::exchange(next.first, nullptr)(writer);
    lock.lock();
    busy_since.reset();
    bytes -= next.second;
    report->queued(bytes);
  }
  stopped = true;
  changed.notify_all();
}

WriterThread::WriterThread(SeriesWriter writer, std::shared_ptr<SaveReport> report,
                           std::chrono::duration<double> patience)
    : shared_(std::make_shared<Shared>(std::move(writer), std::move(report))),
      patience_(patience),
      thread_([shared = shared_] { shared->run(); }) {}

WriterThread::~WriterThread() {
  std::unique_lock lock(shared_->mutex);
  shared_->jobs.emplace_back([](SeriesWriter& writer) { writer.close_file(); }, 0);
  shared_->stopping = true;
  shared_->changed.notify_all();
  while (!shared_->stopped) {
    const auto deadline = shared_->busy_since.value_or(Shared::Clock::now()) + patience_;
    if (Shared::Clock::now() >= deadline) {
      log::error("the disk does not answer; {} bytes of results are not saved", shared_->bytes);
      shared_->report->forget_metrics();
      thread_.detach();
      return;
    }
    shared_->changed.wait_until(lock, deadline);
  }
  lock.unlock();
  thread_.join();
}

void WriterThread::push(Job job, std::size_t bytes) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->jobs.emplace_back(std::move(job), bytes + Shared::job_bytes);
  shared_->bytes += bytes + Shared::job_bytes;
  shared_->report->queued(shared_->bytes);
  shared_->changed.notify_all();
}

std::size_t WriterThread::queued_bytes() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->bytes;
}

std::chrono::duration<double> WriterThread::busy_for() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->busy_since ? Shared::Clock::now() - *shared_->busy_since : Shared::Clock::duration::zero();
}

}  // namespace ringstream
