#pragma once

#include <array>
#include <atomic>
#include <future>

#include "core/log.hpp"
#include "pipeline/saving/job_thread.hpp"
#include "pipeline/sink.hpp"
#include "settings/table.hpp"
#include "storage/nexus/nexus_file.hpp"

namespace ringstream {

/// `instrument_name`, `source_name`, `source_type` and `sample`, and what they put into a file.
std::span<const SettingKey> site_keys();
nexus::FileNotes read_file_notes(const SettingsTable& settings);

/// The status that a lost frame's row gets.
constexpr nexus::FrameStatus saved_status(LostFrame::Kind kind) {
  return kind == LostFrame::Kind::dropped ? nexus::FrameStatus::dropped : nexus::FrameStatus::rejected;
}

/// What became of one series' file.
struct SaveOutcome {
  std::string run;
  /// Only if it is whole and readable, though it may lack what `error` says.
  std::optional<std::string> file;
  std::optional<std::string> error;
  /// All results so far are in the file's first entry.
  bool one_entry = true;
};

/// How saving goes, for any thread to read. A writer that hangs keeps its share, and may outlive all who read it.
struct SaveReport {
  enum class Trouble : std::uint8_t { create, write, slow, layout };
  static constexpr std::array trouble_names{"create", "write", "slow", "layout"};

  /// Counts it, and logs it if there is an `error_log`.
  void add_trouble(Trouble kind, const std::string& text);

  std::optional<log::Throttle> error_log;
  std::atomic<std::uint64_t> files = 0;
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<std::uint64_t> unsaved_frames = 0;
  std::array<std::atomic<std::uint64_t>, trouble_names.size()> troubles{};
  /// From any trouble until a series is saved whole.
  std::atomic<bool> failing = false;

  /// Guards the next two.
  mutable std::mutex mutex;
  std::optional<std::string> open_file;
  std::optional<SaveOutcome> last;
};

/// Writes series to NeXus files: for `reduce` on the pipeline's thread, and for the service behind a `Saver`. It waits
/// for the disk, but leaves syncs to a thread of its own, so that the system's cache can take the next results
/// meanwhile. A failure to write ends the file, which keeps what it had.
class SeriesWriter {
 public:
  using MakeFile = std::function<NewFile()>;

  /// A sync that takes longer than `patience` is not waited for at the end.
  explicit SeriesWriter(std::chrono::duration<double> patience = std::chrono::minutes(1))
      : syncer_({.name = "sync", .patience = patience}) {}

  /// The file is removed again if no series comes. `make` is called once more if it loses its name. Throws.
  /// With `shared`, other detectors write to it too.
  void open(MakeFile make, nexus::FileNotes notes, std::shared_ptr<nexus::SharedFile> shared = {});
  /// Forgets the last series' failure, and opens a file unless one is appended to. It does not throw.
  void prepare(std::uint64_t series, MakeFile make, nexus::FileNotes notes,
               std::shared_ptr<nexus::SharedFile> shared = {});

  // These do not throw either: see `failure`.

  void begin(const SeriesStart& start, const nexus::SeriesNotes& notes);
  /// Runs `work` on the file, if there is one. `frames` is how many reduced frames it adds.
  void write(const std::function<void(nexus::NexusFile&)>& work, std::size_t frames = 0);
  /// `shortfall` says what never reached this writer. `done` is set once the series is on the disk, or has failed.
  void end(const SeriesEnd& end, const std::optional<std::string>& shortfall,
           std::shared_ptr<std::promise<SaveOutcome>> done);
  /// Calls `flushed` once the series' frames so far are in the file, unless saving it fails.
  void when_flushed(std::function<void()> flushed);
  /// Ends a file that is appended to: now, or after the running series.
  void close_file();

  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  // These two are for any thread.
  [[nodiscard]] SaveReport& report() const { return *report_; }
  [[nodiscard]] JobThread& syncer() { return syncer_; }

 private:
  /// Writes out all of the series, to a file that has the path that is returned.
  std::string finish_series(nexus::NexusFile& file);
  /// `then` is told why the sync failed, if it did.
  void start_sync(std::function<void()> sync, std::function<void(std::optional<std::string>)> then = {});
  /// Tells the report which file is open, or that none is.
  void report_file();

  const std::shared_ptr<SaveReport> report_ = std::make_shared<SaveReport>();
  JobThread syncer_;
  std::unique_ptr<nexus::NexusFile> file_;
  std::shared_ptr<nexus::SharedFile> shared_;
  MakeFile make_file_;
  std::vector<std::function<void()>> awaiting_flush_;
  std::uint64_t reported_bytes_ = 0;
  bool in_series_ = false;
  bool close_after_series_ = false;
  std::optional<std::string> failure_;
};

}  // namespace ringstream
