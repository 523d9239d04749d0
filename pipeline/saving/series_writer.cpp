#include "pipeline/saving/series_writer.hpp"

#include <utility>

namespace ringstream {

std::span<const SettingKey> site_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "instrument_name", .kind = value, .value_name = "NAME", .help = "The beamline, as saved files name it",
       .preset = "unknown"},
      {.name = "source_name", .kind = value, .value_name = "NAME", .help = "The facility, as saved files name it",
       .preset = "unknown"},
      {.name = "source_type", .kind = value, .value_name = "TEXT", .help = "NXsource's type",
       .preset = "Synchrotron X-ray Source"},
      {.name = "sample", .kind = value, .value_name = "NAME", .help = "The sample, as saved files name it"},
  };
  // clang-format on
  return keys;
}

nexus::FileNotes read_file_notes(const SettingsTable& settings) {
  return {.site = {.instrument_name = settings.get<std::string>("instrument_name"),
                   .source_name = settings.get<std::string>("source_name"),
                   .source_type = settings.get<std::string>("source_type")},
          .sample = settings.text("sample").value_or("")};
}

void SaveReport::add_trouble(Trouble kind, const std::string& text) {
  if (error_log) error_log->write(log::Level::error, text);
  ++troubles[static_cast<std::size_t>(kind)];
  failing = true;
}

void SeriesWriter::open(MakeFile make, nexus::FileNotes notes, std::shared_ptr<nexus::SharedFile> shared) {
  make_file_ = std::move(make);
  shared_ = std::move(shared);
  file_ = shared_ ? std::make_unique<nexus::NexusFile>(*shared_, make_file_, std::move(notes))
                  : std::make_unique<nexus::NexusFile>(make_file_(), std::move(notes));
  reported_bytes_ = 0;
  report_file();
}

void SeriesWriter::prepare(std::uint64_t series, MakeFile make, nexus::FileNotes notes,
                           std::shared_ptr<nexus::SharedFile> shared) {
  if (file_ && shared != shared_) close_file();
  close_after_series_ = notes.one_series;
  failure_.reset();
  try {
    if (!file_) open(std::move(make), std::move(notes), std::move(shared));
  } catch (const std::exception& error) {
    failure_ = error.what();
    report_->add_trouble(SaveReport::Trouble::create, fmt::format("series {} is not saved: {}", series, error.what()));
  }
}

void SeriesWriter::begin(const SeriesStart& start, const nexus::SeriesNotes& notes) {
  in_series_ = true;
  write([&](nexus::NexusFile& file) { file.begin(start, notes); });
}

void SeriesWriter::write(const std::function<void(nexus::NexusFile&)>& work, std::size_t frames) {
  // A long series is synced as it grows, so that little is left for its end to wait for.
  constexpr std::uint64_t most_unsynced_bytes = std::uint64_t{16} << 20U;
  if (!file_) {
    report_->unsaved_frames += frames;
    return;
  }
  try {
    work(*file_);
    if (file_->pending_frames() == 0) {
      for (const auto& flushed : std::exchange(awaiting_flush_, {})) flushed();
    }
    report_->bytes += file_->size() - std::exchange(reported_bytes_, file_->size());
    if (in_series_ && file_->unsynced_bytes() > most_unsynced_bytes && syncer_.queued_bytes() == 0) {
      start_sync(file_->sync_task());
    }
  } catch (const std::exception& error) {
    failure_ = error.what();
    report_->add_trouble(SaveReport::Trouble::write,
                         fmt::format("{}; the file keeps what it had, and gets no more", error.what()));
    report_->unsaved_frames += file_->pending_frames();
    awaiting_flush_.clear();
    file_.reset();
    report_file();
  }
}

void SeriesWriter::when_flushed(std::function<void()> flushed) {
  if (failure_) return;
  if (!file_ || file_->pending_frames() == 0) return flushed();
  awaiting_flush_.push_back(std::move(flushed));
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
    outcome.one_entry = file.has_one_entry();
    outcome.file = finish_series(file);
    sync = file.sync_task();
  });
  if (close_after_series_) {
    file_.reset();
    report_file();
  }
  if (problem) report_->add_trouble(SaveReport::Trouble::layout, *problem);
  outcome.error = shortfall ? shortfall : problem;
  start_sync(std::move(sync), [outcome, done = std::move(done), report = report_,
                               write_failure = failure_](const std::optional<std::string>& sync_failure) mutable {
    if (sync_failure || write_failure)
      outcome = {.run = outcome.run, .error = sync_failure ? sync_failure : write_failure};
    if (!outcome.error) report->failing = false;
    const std::scoped_lock lock(report->mutex);
    report->last = outcome;
    done->set_value(std::move(outcome));
  });
}

std::string SeriesWriter::finish_series(nexus::NexusFile& file) {
  // A file that is open can still be read, whatever has become of its name.
  if (const std::optional<std::string> lost = file.continue_if_displaced(make_file_)) {
    report_file();
    log::warning("{} was deleted or moved while it was written; all of it is saved again as {}", *lost, file.path());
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
    start_sync(file.sync_task());
  });
  file_.reset();
  report_file();
}

void SeriesWriter::start_sync(std::function<void()> sync, std::function<void(std::optional<std::string>)> then) {
  syncer_.push([sync = std::move(sync), then = std::move(then), report = report_] {
    std::optional<std::string> failure;
    try {
      sync();
    } catch (const IoError& error) {
      failure = error.what();
      report->add_trouble(SaveReport::Trouble::write, error.what());
    }
    if (then) then(std::move(failure));
  });
  // Each keeps a file open until it is done.
  constexpr std::size_t most_waiting_syncs = 64;
  syncer_.wait_for_backlog(most_waiting_syncs);
}

void SeriesWriter::report_file() {
  const std::scoped_lock lock(report_->mutex);
  report_->open_file = file_ ? std::optional(file_->path()) : std::nullopt;
  if (file_) ++report_->files;
}

}  // namespace ringstream
