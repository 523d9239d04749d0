#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/saving/save_folder.hpp"
#include "server/saving/save_report.hpp"
#include "server/saving/save_target.hpp"
#include "storage/nexus/nexus_file.hpp"

namespace ringstream {

/// Gives each series its file. It waits for the disk, and never throws: a failure costs the rest of that series, and
/// the next one starts a new file.
class SeriesWriter {
 public:
  SeriesWriter(SaveFolder folder, nexus::Site site, std::shared_ptr<SaveReport> report);

  void begin(const SeriesStart& start, const SaveTarget& target);
  /// Runs `work` on the file, if there is one. `frames` is how many reduced frames it adds.
  void write(const std::function<void(nexus::NexusFile&)>& work, std::size_t frames = 0);
  /// `shortfall` says what never reached this writer.
  SaveOutcome end(const SeriesEnd& end, const std::optional<std::string>& shortfall);
  /// Ends a file that is appended to: now, or after the running series.
  void close_file();

 private:
  NewFile create_file();
  /// Returns when the series is on the disk, under the path that is returned.
  std::string secure(nexus::NexusFile& file);
  void close_now();

  SaveFolder folder_;
  nexus::Site site_;
  std::shared_ptr<SaveReport> report_;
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
