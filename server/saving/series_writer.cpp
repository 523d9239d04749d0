#include "server/saving/series_writer.hpp"

#include <utility>

namespace ringstream {
namespace {

/// A long series is synced as it grows, so that little is left for its end to wait for.
constexpr std::uint64_t most_unsynced_bytes = std::uint64_t{16} << 20U;
constexpr std::size_t most_waiting_syncs = 64;

/// Returns why it failed, if it did.
std::optional<std::string> run_sync_task(const std::function<void()>& sync, SaveReport& report) {
  try {
    sync();
    return std::nullopt;
  } catch (const IoError& error) {
    report.trouble(SaveTrouble::write, error.what());
    return error.what();
  }
}

}  // namespace

SeriesWriter::SeriesWriter(SaveFolder folder, nexus::Site site, std::shared_ptr<SaveReport> report,
                           std::shared_ptr<JobThread> syncer)
    : folder_(std::move(folder)), site_(std::move(site)), report_(std::move(report)), syncer_(std::move(syncer)) {}

void SeriesWriter::begin(const SeriesStart& start, const SaveTarget& target) {
  in_series_ = true;
  close_after_series_ = !target.append;
  error_.reset();
  if (!file_) {
    try {
      subfolder_ = target.folder;
      stem_ = target.name.stem(start, target.sample, target.metadata_json);
      extension_ = target.name.extension();
      file_ = std::make_unique<nexus::NexusFile>(
          create_file(),
          nexus::FileNotes{.site = site_, .sample = target.sample, .one_series = !target.append, .live = true});
    } catch (const std::exception& error) {
      error_ = error.what();
      report_->trouble(SaveTrouble::create, fmt::format("series {} is not saved: {}", start.id.series, *error_));
      return;
    }
    reported_bytes_ = 0;
    report_->opened(file_->path());
  }
  write([&](nexus::NexusFile& file) { file.begin(start, {.metadata_json = target.metadata_json}); });
}

void SeriesWriter::write(const std::function<void(nexus::NexusFile&)>& work, std::size_t frames) {
  if (!file_) {
    report_->unsaved(frames);
    return;
  }
  try {
    work(*file_);
    report_->written(file_->size() - std::exchange(reported_bytes_, file_->size()));
    if (in_series_ && file_->unsynced_bytes() > most_unsynced_bytes && syncer_->queued_bytes() == 0) start_sync(*file_);
  } catch (const std::exception& error) {
    error_ = error.what();
    report_->trouble(SaveTrouble::write, fmt::format("{}; the file keeps what it had, and gets no more", *error_));
    report_->unsaved(file_->pending_frames());
    forget_file();
  }
}

void SeriesWriter::end(const SeriesEnd& end, const std::optional<std::string>& shortfall,
                       std::shared_ptr<std::promise<SaveOutcome>> done) {
  SaveOutcome outcome{.run = end.id.run};
  std::optional<std::string> problem;
  std::function<void()> sync = [] {};
  in_series_ = false;
  write([&](nexus::NexusFile& file) {
    problem = file.end(end);
    close_after_series_ = close_after_series_ || file.has_many_entries();
    outcome.file = finish_series(file);
    sync = file.sync_task();
  });
  if (close_after_series_) forget_file();

  if (problem) report_->trouble(SaveTrouble::layout, *problem);
  if (error_) outcome.file.reset();
  outcome.error = shortfall ? shortfall : problem;
  if (error_) outcome.error = error_;
  push_sync([sync = std::move(sync), outcome, done = std::move(done), report = report_]() mutable {
    if (std::optional<std::string> failure = run_sync_task(sync, *report)) {
      outcome.file.reset();
      outcome.error = std::move(failure);
    }
    report->finished(outcome);
    done->set_value(std::move(outcome));
  });
}

NewFile SeriesWriter::create_file() { return folder_.create(subfolder_, stem_, extension_); }

std::string SeriesWriter::finish_series(nexus::NexusFile& file) {
  // A file that is open can still be read, whatever has become of its name.
  if (!file.is_in_place()) {
    const std::string lost = file.path();
    file.continue_in(create_file());
    report_->opened(file.path());
    log::warning("{} was deleted or moved while it was written; all of it is saved again as {}", lost, file.path());
  }
  if (close_after_series_) {
    file.close();
  } else {
    file.flush();
  }
  if (!file.is_in_place()) throw IoError("{} was deleted or moved as it was finished", file.path());
  return file.path();
}

void SeriesWriter::close_file() {
  close_after_series_ = true;
  if (in_series_) return;
  write([this](nexus::NexusFile& file) {
    file.close();
    start_sync(file);
  });
  forget_file();
}

void SeriesWriter::start_sync(const nexus::NexusFile& file) {
  push_sync([sync = file.sync_task(), report = report_] { run_sync_task(sync, *report); });
}

void SeriesWriter::push_sync(JobThread::Job job) {
  const auto task = std::make_shared<std::promise<void>>();
  syncs_.push_back(task->get_future());
  syncer_->push([job = std::move(job), task] {
    job();
    task->set_value();
  });
  if (syncs_.size() <= most_waiting_syncs) return;
  syncs_.front().wait();
  syncs_.pop_front();
}

void SeriesWriter::forget_file() {
  file_.reset();
  report_->closed();
}

}  // namespace ringstream
