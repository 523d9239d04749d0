#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "storage/hdf5/library.hpp"
#include "storage/nexus/description.hpp"
#include "storage/nexus/records.hpp"
#include "storage/nexus/saved_recipe.hpp"
#include "storage/nexus/shared_file.hpp"

namespace ringstream::nexus {

/// Writes series of results to one NeXus file, as docs/reference/saving.md has it. Each series comes between `begin`
/// and `end`, from one thread at a time. Any call may throw `IoError`; the file then stays as it was at the last flush,
/// and this object is good only to be destroyed.
class NexusFile {
 public:
  /// How long results may wait in memory, if the caller adds more or calls `flush_if_due`.
  static constexpr std::chrono::milliseconds flush_interval{250};

  NexusFile(NewFile file, FileNotes notes);
  /// Writes entries of its own into a file that others write too. `make` is called if there is none yet.
  NexusFile(SharedFile& shared, const std::function<NewFile()>& make, FileNotes notes);
  /// Unless `close` was called, what came since the last flush is lost.
  ~NexusFile();
  NexusFile(const NexusFile&) = delete;
  NexusFile& operator=(const NexusFile&) = delete;

  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::uint64_t size() const;
  /// Frames that were added and are not on the disk yet.
  [[nodiscard]] std::uint64_t pending_frames() const { return pending_frames_; }
  /// Whether a further series had better go to another file, since each entry takes longer to add than the last.
  [[nodiscard]] bool has_many_entries() const;
  /// Whether all results so far, of every detector, are found in `/entry`.
  [[nodiscard]] bool has_one_entry() const;
  /// Whether its path still leads to it.
  [[nodiscard]] bool is_in_place() const;
  /// If it has lost its name, goes on in a copy, and returns the path that was lost.
  std::optional<std::string> continue_if_displaced(const std::function<NewFile()>& make_copy);

  void begin(const SeriesStart& start, SeriesNotes notes);
  /// If the recipe differs from the last, the results go on in a new entry.
  void use_recipe(const std::shared_ptr<const SavedRecipe>& recipe, std::uint64_t config);
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns, Copies copies = Copies::written);
  void lose(std::uint64_t frame, FrameStatus status, std::string_view reason);
  void describe_lost(std::span<const FrameInfo> frames);
  void skip(const SkippedFrames& frames);
  /// Returns what of the series could not be saved, if anything.
  std::optional<std::string> end(const SeriesEnd& end);

  /// Makes all that was added readable.
  void flush();
  void flush_if_due();
  /// A file that others still write stays open for them.
  void close();
  /// See `StagedFile`. It covers what was flushed, and may be asked for after `close`.
  [[nodiscard]] std::function<void()> sync_task() const;
  [[nodiscard]] std::uint64_t unsynced_bytes() const;

 private:
  /// Holds the file for this writer. Throws `IoError` if another one has failed in it.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> hold() const;
  void start_entry();
  void finish_entry();
  void drop_entry();
  void show_new_outputs();
  void commit();
  /// The entry, with the series begun in it. That waits until now, since its recipe may ask for a new entry.
  Entry& current_entry();
  [[nodiscard]] std::size_t next_chunk_rows() const;

  std::shared_ptr<OpenFile> open_;
  FileNotes file_notes_;
  bool is_closed_ = false;
  std::unique_ptr<Entry> entry_;
  std::string entry_name_;
  unsigned entries_ = 0;
  StoredImages images_;

  SeriesStart start_;
  SeriesNotes series_notes_;
  bool series_in_entry_ = false;
  std::optional<std::string> problem_;

  std::uint64_t pending_frames_ = 0;
  bool changed_ = false;
  std::chrono::steady_clock::time_point flushed_;
};

/// How many frames the series that have ended in a saved file had reduced, merged rows included; 0 if it is no such
/// file.
std::uint64_t reduced_frames_in(const std::string& path);

}  // namespace ringstream::nexus
