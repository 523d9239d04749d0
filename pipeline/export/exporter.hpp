#pragma once

// `export`, `reduce` and `serve` all export from the saved file, and so give the same files.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "pipeline/export/exported_file.hpp"
#include "pipeline/export/options.hpp"
#include "pipeline/export/summed_frames.hpp"
#include "storage/results/result_file.hpp"

namespace ringstream {

/// One export of one saved file. Its calls throw `InputError` if that cannot be read, and `IoError`.
class Exporter {
 public:
  /// Asked between files, and between stretches of a table.
  using Stop = std::function<bool()>;

  /// Which of the file's inputs a series is of. In a step scan each series is one.
  struct Input {
    std::size_t number = 0;
    std::string source;
    RunId id;
    std::uint64_t first_frame = 0;
    /// Null unless each frame came from a file of its own. By the frames' numbers.
    std::shared_ptr<const std::map<std::uint64_t, std::string>> files;

    /// Empty if it is not known.
    [[nodiscard]] std::string file_of(std::uint64_t frame) const;
  };

  struct Stretch {
    std::uint64_t first = 0;
    std::size_t count = 0;
  };

  /// The exported names begin with `stem`.
  Exporter(std::string path, std::string stem, ExportOptions options, CreateExport create);

  /// Of a file that is finished. Throws `InputError` if a format or a name has nothing to export.
  void check();
  /// The tables of a file that is finished. Returns false if it was stopped, and then leaves no half of one.
  bool write_tables(const Stop& stop);
  /// The files of single rows, from where the last call ended. While the file `grows`, only those that are final.
  /// Returns false if it was stopped.
  bool write_rows(bool grows, const Stop& stop);
  /// Both.
  bool run(const Stop& stop);

  // For the writers of tables and rows.
  [[nodiscard]] const ExportOptions& options() const { return options_; }
  [[nodiscard]] const std::string& stem() const { return stem_; }
  /// For each line of the entry's series. Entries are asked for in their order at first.
  const std::vector<Input>& inputs_of(const ResultEntry& entry);
  /// A name that this export has used already gets `_2`, `_3` and so on.
  std::optional<NewFile> create(const std::string& subfolder, const std::string& name, TextFormat format);
  /// The rows of an output, or else of the entry's frames, among which are those that were asked for.
  [[nodiscard]] std::vector<Stretch> wanted_rows(const ResultEntry& entry, const SavedOutput* output,
                                                 std::size_t at_a_time, std::uint64_t from = 0) const;
  SummedFrames::Lists summed_frames(const ResultEntry& entry, const SavedOutput& output, std::uint32_t series,
                                    const Patterns& patterns, std::size_t row) {
    return summed_frames_.of(entry, output, series, patterns, row);
  }

 private:
  bool write_entry(const ResultEntry& entry, bool of_frames, bool is_final, const Stop& stop);
  /// From the row `next` on, which it moves along.
  bool write_rows_of(const ResultEntry& entry, const SavedOutput& output, std::uint64_t& next, bool is_final,
                     const Stop& stop);

  std::string path_;
  std::string stem_;
  ExportOptions options_;
  CreateExport create_;
  /// By entry.
  std::map<std::string, std::vector<Input>> inputs_;
  /// By detector.
  std::map<std::string, Input> last_input_;
  /// By entry and output. Maps over motors count as rows.
  std::map<std::pair<std::string, std::string>, std::uint64_t> next_row_;
  /// Those that were seen to have ended, and those whose rows are all written.
  std::set<std::string> ended_entries_;
  std::set<std::string> finished_entries_;
  SummedFrames summed_frames_;
  /// How often each name was asked for.
  std::unordered_map<std::string, std::size_t> uses_;
};

/// The CSV tables: one for the frames of each detector, and one for each sum and each array along an axis.
bool write_export_tables(Exporter& exporter, const ResultFile& file, const Exporter::Stop& stop);

/// The files of one row: its curves, or its other arrays as columns. `row` lacks what depends on the slice.
void write_export_row(Exporter& exporter, const ResultEntry& entry, const SavedOutput& output, std::uint32_t series,
                      ExportedRow row, const std::set<TextFormat>& formats);

}  // namespace ringstream
