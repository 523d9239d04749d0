#include "server/saving/series_writer.hpp"

#include <utility>

namespace ringstream {

SeriesWriter::SeriesWriter(SaveFolder folder, nexus::Site site, std::shared_ptr<SaveReport> report)
    : folder_(std::move(folder)), site_(std::move(site)), report_(std::move(report)) {}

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
  } catch (const std::exception& error) {
    error_ = error.what();
    report_->trouble(SaveTrouble::write, fmt::format("{}; the file keeps what it had, and gets no more", *error_));
    report_->unsaved(file_->pending_frames());
    file_.reset();
    report_->closed();
  }
}

SaveOutcome SeriesWriter::end(const SeriesEnd& end, const std::optional<std::string>& shortfall) {
  SaveOutcome outcome{.run = end.id.run};
  std::optional<std::string> problem;
  write([&](nexus::NexusFile& file) {
    problem = file.end(end);
    close_after_series_ = close_after_series_ || file.is_nearly_full();
    outcome.file = secure(file);
  });
  if (close_after_series_) close_now();
  in_series_ = false;

  if (problem) report_->trouble(SaveTrouble::layout, *problem);
  if (error_) outcome.file.reset();
  outcome.error = shortfall ? shortfall : problem;
  if (error_) outcome.error = error_;
  report_->finished(outcome);
  return outcome;
}

NewFile SeriesWriter::create_file() { return folder_.create(subfolder_, stem_, extension_); }

std::string SeriesWriter::secure(nexus::NexusFile& file) {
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
    file.sync();
  }
  if (!file.is_in_place()) throw IoError("{} was deleted or moved as it was finished", file.path());
  return file.path();
}

void SeriesWriter::close_file() {
  close_after_series_ = true;
  if (!in_series_) close_now();
}

void SeriesWriter::close_now() {
  write([](nexus::NexusFile& file) { file.close(); });
  file_.reset();
  report_->closed();
}

}  // namespace ringstream
