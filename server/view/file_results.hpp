#pragma once

#include <condition_variable>
#include <thread>

#include "server/view/file_report.hpp"
#include "server/view/saved_history.hpp"

namespace ringstream::view {

/// Which part of a file a page asks for. What the file lacks gives way to the default.
struct Choice {
  /// By default the merged results, or else the first detector's.
  std::string detector;
  /// Among the detector's, from 1. With 0 it is whichever is the last.
  std::size_t entry = 0;
  /// Among the entry's, from 1. With 0 they are shown together.
  std::size_t series = 0;

  auto operator<=>(const Choice&) const = default;
};

/// For the page's status bar.
struct FileStatus {
  /// The merged results are "".
  std::vector<std::string> detectors;
  /// What is shown, with the entry's own number also if it was not asked for.
  Choice shown;
  std::size_t entries = 0;
  /// The detector's number for each of the entry's series.
  std::vector<std::uint64_t> series;
  bool is_closed = true;
  std::uint64_t reduced = 0;
  std::map<std::string, std::uint64_t> losses;
  /// The share of the rows that has been read, while a picture is a sample or lacks some.
  std::optional<double> read;
  std::vector<std::string> troubles;
};

/// One entry of a result file, which a thread of its own reads and follows.
class FileResults final : public live::Results {
 public:
  /// The file must outlive it.
  FileResults(FollowedFile& file, Choice choice);

  std::optional<live::Overview> overview(std::uint64_t& version) const override;
  std::optional<live::NewestRow> newest(const std::string& name, std::uint64_t& version) const override;
  std::optional<live::History> history(const std::string& name, std::uint64_t& version) const override;
  [[nodiscard]] live::Progress progress() const override;
  void read_rows(const std::string& name, const live::FrameStretch& frames, const TakeRows& take) const override;
  [[nodiscard]] std::optional<live::PixelFrame> frame_at(const live::MapPixel& pixel) const override;

  [[nodiscard]] FileStatus status() const;

 private:
  using Clock = std::chrono::steady_clock;

  /// If any of this changes, what was read is of no use.
  struct Subject {
    std::uint64_t replacements = 0;
    std::size_t entry = 0;
    std::uint32_t first_line = 0;
    bool by_row = false;

    bool operator==(const Subject&) const = default;
  };

  /// What pages get of an output.
  struct Product {
    std::string name;
    std::string settings_json;
    Patterns layout;
    std::optional<live::NewestRow> newest;
    std::uint64_t newest_version = 0;
    std::optional<live::History> history;
    std::uint64_t history_version = 0;
    /// Of a map over motors.
    std::optional<LineRange> map_lines;
  };

  /// All that other threads see. It is replaced whole.
  struct Shown {
    std::uint64_t version = 0;
    Subject subject;
    live::Overview overview;
    live::Progress progress;
    FileStatus status;
    std::vector<Product> products;

    [[nodiscard]] const Product* find(const std::string& name) const;
  };

  struct Reading {
    SavedHistory history;
    /// The end of the rows that held results at the last look.
    std::uint64_t written = 0;
    /// Why it cannot be read. It is tried again when the file changes.
    std::string failure;
  };

  void run(const std::stop_token& stop);
  /// These two return whether there is more to do at once.
  bool step();
  bool read_on();
  void look(const FollowedFile::State& state);
  void look_at_series(const ResultEntry& entry, LineRange lines);
  void look_at_outputs(const ResultEntry& entry, LineRange lines);
  void look_at_rows(const ResultEntry& entry, const SavedOutput& output, LineRange lines, Product& product,
                    Reading& reading);
  void publish();
  [[nodiscard]] std::shared_ptr<const Shown> shown() const;

  FollowedFile& file_;
  const Choice choice_;

  // These belong to the thread.
  Shown draft_;
  std::uint64_t changes_ = 0;
  std::uint64_t revision_ = 0;
  Clock::time_point looked_;
  Clock::time_point published_;
  std::map<std::string, Reading> readings_;
  FrameTally tally_;
  std::string failure_;

  mutable std::mutex mutex_;
  std::condition_variable_any never_;
  std::shared_ptr<const Shown> shown_;
  std::jthread thread_;
};

}  // namespace ringstream::view
