#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "server/saving/job_thread.hpp"
#include "server/saving/save_folder.hpp"
#include "server/saving/save_report.hpp"
#include "server/saving/save_target.hpp"
#include "storage/nexus/nexus_file.hpp"

namespace ringstream {

/// Gives each series its file. It waits for the disk, and never throws: a failure costs the rest of that series, and
/// the next one starts a new file.
class SeriesWriter {
 public:
  /// Syncs are left to `syncer`, so that the system's cache can take the next results meanwhile.
  SeriesWriter(SaveFolder folder, nexus::Site site, std::shared_ptr<SaveReport> report,
               std::shared_ptr<JobThread> syncer);

  void begin(const SeriesStart& start, const SaveTarget& target);
  /// Runs `work` on the file, if there is one. `frames` is how many reduced frames it adds.
  void write(const std::function<void(nexus::NexusFile&)>& work, std::size_t frames = 0);
  /// `shortfall` says what never reached this writer. `done` is set once the series is on the disk, or has failed.
  void end(const SeriesEnd& end, const std::optional<std::string>& shortfall,
           std::shared_ptr<std::promise<SaveOutcome>> done);
  /// Ends a file that is appended to: now, or after the running series.
  void close_file();

 private:
  NewFile create_file();
  /// Writes out all of the series, to a file that has the path that is returned.
  std::string finish_series(nexus::NexusFile& file);
  /// For a sync that nobody waits for.
  void start_sync(const nexus::NexusFile& file);
  void push_sync(JobThread::Job job);
  void forget_file();

  SaveFolder folder_;
  nexus::Site site_;
  std::shared_ptr<SaveReport> report_;
  std::shared_ptr<JobThread> syncer_;
  /// Of the newest syncs, each of which keeps a file open until it is done.
  std::deque<std::future<void>> syncs_;
  std::unique_ptr<nexus::NexusFile> file_;
  /// What the open file was named from.
  std::string subfolder_;
  std::string stem_;
  std::string extension_;
  std::uint64_t reported_bytes_ = 0;
  bool in_series_ = false;
  bool close_after_series_ = false;
  std::optional<std::string> error_;
};

}  // namespace ringstream
