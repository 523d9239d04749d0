#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include "pipeline/export/live_export.hpp"
#include "pipeline/saving/save_target.hpp"
#include "pipeline/saving/series_writer.hpp"

namespace ringstream {

/// Puts a queue before a `SeriesWriter`, for results that cannot wait. Only `end` waits for the disk, and not for long.
class Saver final : public Sink {
 public:
  /// `settings` has `saving_keys`. Throws `InputError`.
  Saver(const SettingsTable& settings, const SaveTarget& target);
  /// For one of several detectors. It writes to the files of `merged`, which takes the merged results.
  Saver(const SettingsTable& settings, std::shared_ptr<Saver> merged, std::string detector);
  /// Writes what is queued and closes the file, unless the disk hangs.
  ~Saver() override;

  void begin(const SeriesStart& start) override;
  void begin_overdue(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  bool defers(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override { return true; }
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void add_later(const Patterns& patterns) override;
  void lose(const LostFrame& frame) override;
  void describe_lost(std::span<const FrameInfo> frames) override;
  void end(SeriesEnd& end) override;
  void when_kept(const std::function<void()>& kept) override;

  // These may be called from any thread.

  /// Of the merged results' saver, before any saver begins that series: settles where it goes.
  void expect(const SeriesStart& start);

  [[nodiscard]] const std::string& root() const { return folder_->path(); }
  [[nodiscard]] SaveTarget target() const;
  [[nodiscard]] SaveReport& report() const { return writer_->report(); }
  [[nodiscard]] std::size_t queued_bytes() const { return thread_.queued_bytes(); }
  /// Null without `export`, and for one of several detectors.
  [[nodiscard]] const LiveExport* live_export() const { return export_.get(); }
  /// Says so if saving has hung, whatever the cause.
  [[nodiscard]] std::optional<std::string> hang() const;
  /// Applies to the series that begin from now on. Throws `InputError`, and then changes nothing.
  void patch_target(std::string_view patch);
  /// Ends the file that is appended to, after the running series if there is one.
  void close_file();

 private:
  /// Whether a series was let into the queue at its start.
  enum class Admission : std::uint8_t {
    unwanted,
    queued,
    /// There was no room for it at all.
    refused,
    /// A file for each such series would hold up the shutdown.
    overdue,
  };

  /// Where a series goes.
  struct Destination {
    SaveTarget target;
    /// That which the file is named after.
    SeriesStart named_after;
    /// Null for a lone detector.
    std::shared_ptr<nexus::SharedFile> shared;
  };

  /// Of the running series.
  struct Progress {
    std::uint64_t series = 0;
    Admission admission = Admission::unwanted;
    std::string last_complaint;
    std::uint64_t unsaved = 0;
    bool copies_left_out = false;
    nexus::SkippedFrames skipped;
    /// The runs of frames that were left out lately, from first to last.
    std::map<std::uint64_t, std::uint64_t> left_out;
    /// No frame has been saved since the last of those.
    bool leaving_out = false;
  };

  Saver(const SettingsTable& settings, const SaveTarget& target, std::shared_ptr<Saver> merged, std::string detector);

  /// Needs `target_mutex_`.
  [[nodiscard]] Destination destination_of(const SeriesStart& start) const;
  [[nodiscard]] bool disk_hangs() const { return thread_.busy_for() > wait_; }
  [[nodiscard]] bool has_room();
  [[nodiscard]] nexus::Copies affordable_copies();
  void report_slowness(std::string_view what);
  void skip(std::uint64_t first, std::uint64_t last, std::uint64_t count);
  void push_skipped();
  void push_job(std::function<void(SeriesWriter&)> job, std::size_t bytes = 0);
  void push(std::function<void(nexus::NexusFile&)> work, std::size_t bytes, std::size_t frames = 0);
  void await_file(SeriesEnd& end, const std::optional<std::string>& shortfall);
  /// Lets go of the lock before it waits.
  void request_close(std::unique_lock<std::mutex>& target_lock);
  std::future<void> push_close();

  /// Null unless this is for one of several detectors.
  const std::shared_ptr<Saver> merged_;
  const std::string detector_;
  const std::shared_ptr<SaveFolder> folder_;
  const SaveTarget initial_target_;
  const nexus::Site site_;
  /// For results that wait for the disk. Past it, frames are left out of the file.
  const std::size_t buffer_bytes_;
  /// How long the end of a series waits for its file.
  const std::chrono::duration<double> wait_;
  /// A step that takes longer is a hang. A network disk often pauses for seconds, so it is well past `wait_`.
  const std::chrono::duration<double> patience_;
  std::unique_ptr<LiveExport> export_;

  /// Held throughout a change, which may touch the disk, and so never by the sink.
  std::timed_mutex patching_;
  mutable std::mutex target_mutex_;
  SaveTarget target_;
  /// A series was appended since the last request to close.
  bool appending_ = false;
  /// By run, until its merged results end.
  std::map<std::string, Destination> expected_;
  std::shared_ptr<nexus::SharedFile> appended_file_;
  /// The detectors' savers, which close a file with this one.
  std::vector<Saver*> detectors_;

  nexus::RecipePacker packer_;
  std::weak_ptr<const nexus::SavedRecipe> last_recipe_;
  Progress progress_;
  /// The last end that was not waited out.
  std::future<SaveOutcome> overdue_;
  const std::shared_ptr<SeriesWriter> writer_;
  /// The only one that uses the writer.
  JobThread thread_;
};

}  // namespace ringstream
