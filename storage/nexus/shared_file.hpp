#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "storage/nexus/records.hpp"
#include "storage/nexus/staged_file.hpp"

namespace ringstream::nexus {

class Entry;

/// An HDF5 file that one `NexusFile` writes, or several side by side: one for each detector, and one for the merged
/// results. Whoever uses it holds `mutex`, and takes that before HDF5's lock.
struct OpenFile {
  OpenFile(NewFile new_file, const FileNotes& notes);

  /// `entry` for the merged results or a lone detector and else `entry_NAME`, with a number from the second on.
  std::string next_entry_name(const std::string& detector);
  /// So that all results are found in `entry`, it gets a link to each in the detectors' first entries.
  void show_in_main_entry(const std::string& entry, const std::string& output);
  void link_into_main_entry();

  std::recursive_mutex mutex;
  StagedFile bytes;
  hdf5::Handle file;
  /// The entry that each writer is at. They are flushed together, so that all are whole whenever the file is.
  std::set<Entry*> entries;
  std::size_t writers = 0;
  /// The merged results have their places in `entry`. Links come after them, since readers take the first subentries.
  bool main_entry_is_laid_out = false;
  /// The merged results are through, so the last writer closes it.
  bool is_sealed = false;
  /// Some writer has gone on in a second entry.
  bool has_later_entries = false;
  /// Why it takes no more.
  std::optional<std::string> failure;

 private:
  std::map<std::string, unsigned> entry_counts_;
  /// Outputs by their entries.
  std::multimap<std::string, std::string> unlinked_;
};

/// Where the writers of several detectors meet. The first makes the file, and so does one that comes after it was
/// closed or has failed. Thread-safe.
class SharedFile {
 public:
  /// With `is_sealed`, no writer of merged results will come.
  explicit SharedFile(bool is_sealed = false) : is_sealed_(is_sealed) {}

  /// Counts the caller among the file's `writers`. Throws what `make` does.
  std::shared_ptr<OpenFile> enter(const std::function<NewFile()>& make, const FileNotes& notes);

 private:
  std::mutex mutex_;
  bool is_sealed_;
  std::shared_ptr<OpenFile> open_;
};

}  // namespace ringstream::nexus
