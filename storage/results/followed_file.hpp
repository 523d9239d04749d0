#pragma once

#include <sys/stat.h>

#include <chrono>
#include <mutex>

#include "core/descriptor.hpp"
#include "storage/hdf5/read_driver.hpp"
#include "storage/results/result_file.hpp"

namespace ringstream {

/// A result file that may still be written. HDF5 shows what was added only once all handles of a file have been closed,
/// so one object holds them for every reader. It takes no lock on the file, and follows no link out of it. Thread-safe.
class FollowedFile {
 public:
  struct State {
    /// It changes if the file is renamed.
    std::string path;
    /// Rises whenever the file is opened again.
    std::uint64_t revision = 0;
    /// Rises when another file has taken the path, so that nothing that was read holds any more.
    std::uint64_t replacements = 0;
    std::chrono::system_clock::time_point modified;
    std::shared_ptr<const std::vector<ResultFile::EntryName>> entries;
  };

  /// Throws as `ResultFile` does.
  explicit FollowedFile(std::string path);

  /// Opens it again if it has changed, but not so often that this takes much of the time. If that throws, so does
  /// `read` until a later call succeeds.
  State refresh();
  [[nodiscard]] State state() const;

  /// Returns `use(entry)`, which must keep neither the entry nor one of its outputs.
  template <typename Use>
  auto read(std::size_t entry, const Use& use) {
    const std::scoped_lock lock(mutex_);
    const hdf5::ReadLimit limit = only_itself();
    return use(opened(entry));
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] hdf5::ReadLimit only_itself() const;
  /// Whether it differs from what was last seen.
  bool look_for_change();
  void reopen();
  const ResultEntry& opened(std::size_t entry);
  const ResultEntry& open_entry(std::size_t entry);

  mutable std::mutex mutex_;
  State state_;
  /// Leads to the file after it has lost its name.
  Descriptor descriptor_;
  struct stat seen_{};
  /// A file's time is too coarse to show the last writes of a flush, so each change is looked at twice.
  bool is_settled_ = false;
  Clock::time_point next_look_;
  std::optional<ResultFile> file_;
  std::string failure_;
  std::map<std::size_t, ResultEntry> entries_;
};

}  // namespace ringstream
