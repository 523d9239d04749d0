#pragma once

// Reads our own saved files, as docs/reference/saving.md lays them out. Every call takes HDF5's lock itself, and throws
// an `InputError` that names the file if that is damaged.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reduce/recipe/recipe.hpp"
#include "storage/hdf5/library.hpp"
#include "storage/nexus/records.hpp"

namespace ringstream {

/// Whether it is an HDF5 file that we wrote, of whatever format version. It does not throw.
bool is_result_file(const std::string& path);

/// A line of an entry's `series`. A series that outlasts a change of settings has one in each entry.
struct SavedSeries {
  /// Its header has `fields_json`, `user_data_json` and what the entry says of the detector.
  SeriesStart start;
  nexus::SeriesNotes notes;
  /// Its rows among the entry's frames, as far as the file has them.
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;
  std::uint64_t config = 0;
  Doubts doubts;
  /// Absent if it is still running, was cut off by a crash, or goes on in another line.
  std::optional<SeriesEnd> end;
};

/// A row of an entry's `frames` and `values`.
struct SavedFrame {
  FrameInfo info;
  nexus::FrameStatus status = nexus::FrameStatus::reduced;
  std::string reason;
  /// Its place in `ResultEntry::series`.
  std::uint32_t series = 0;
};

/// Consecutive rows of an output, those of lost frames among them.
struct SavedRows {
  /// As they were published, with the axes and `value_NAME`. The id, config and doubts are those of the first row.
  Patterns patterns;
  /// For each row. A sum is always `reduced`.
  std::vector<nexus::FrameStatus> status;
  std::vector<std::uint32_t> series;
};

/// One output of an entry. Copies share the open datasets, and keep the file open.
class SavedOutput {
 public:
  struct Datasets;
  SavedOutput(OutputDescription saved, std::shared_ptr<const Datasets> datasets);

  /// Those that all of its arrays had when the entry was opened.
  [[nodiscard]] std::uint64_t rows() const;
  /// How many it lists, if it has arrays by spot.
  [[nodiscard]] std::uint64_t spots() const;
  /// How many rows make a stretch of a few megabytes; at least one.
  [[nodiscard]] std::size_t rows_at_a_time() const;
  /// Up to `count` rows; none past the end. Arrays that were taken out of `description.layout` are not read.
  [[nodiscard]] SavedRows read(std::uint64_t first, std::size_t count) const;
  /// The first row and the number of rows that belong to this line of `ResultEntry::series`.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> rows_of_series(std::uint32_t line) const;
  /// Its group, for what else is saved there. Hold an `hdf5::Lock` to use it.
  [[nodiscard]] hdf5::Id group() const;

  /// Its name is the published one: "radial", or "radial_saxs" of one of several detectors.
  OutputDescription description;

 private:
  std::shared_ptr<const Datasets> datasets_;
};

/// The results of one set of settings, of one detector.
struct ResultEntry {
  struct Datasets;

  /// Null if there is none.
  [[nodiscard]] const SavedOutput* find(std::string_view output) const;
  /// Those of its `frame_rows` that all outputs have. After a crash some may be a batch short.
  [[nodiscard]] std::uint64_t whole_rows() const;
  /// Up to `count` of its `frame_rows`.
  [[nodiscard]] std::vector<SavedFrame> frames(std::uint64_t first, std::size_t count) const;
  /// An image under `provenance`, such as "applied_mask" or "inputs/radial/flat"; null if there is none. `T` is
  /// `std::uint8_t`, `std::uint32_t` or `float`.
  template <typename T>
  [[nodiscard]] std::shared_ptr<const Image<T>> image(const std::string& name) const;
  /// A text at this path below the entry, such as "provenance/inputs/radial/background"; empty if there is none.
  [[nodiscard]] std::string text(const std::string& path) const;

  /// "entry", "entry_2", "entry_saxs"
  std::string name;
  /// The site, the sample, and the detector if the file has several.
  nexus::FileNotes notes;
  /// UTC. The second is empty if the file is still open, or was never closed.
  std::string start_time;
  std::string end_time;
  /// In metres.
  std::optional<double> wavelength;
  /// From `provenance`; empty if no frame came.
  std::string version;
  std::string settings_json;
  std::string poni_text;
  /// The unit of each beamline value by its name; empty if it has none.
  std::map<std::string, std::string> values;
  std::vector<SavedSeries> series;
  std::uint64_t frame_rows = 0;
  /// Its own, in the file's order. Those that `/entry` only links to are in their detectors' entries.
  std::vector<SavedOutput> outputs;

  std::shared_ptr<const Datasets> datasets;
};

class ResultFile {
 public:
  struct EntryName {
    std::string name;
    /// Empty for a single detector, and for the merged results of several.
    std::string detector;
  };

  /// Also while it is written, and after a crash. Throws `InputError` if it is not ours, or of a later format.
  explicit ResultFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// In the order in which they were written.
  [[nodiscard]] const std::vector<EntryName>& entries() const { return entries_; }
  /// Reads all about it but its rows. A scan may have thousands, so keep few open.
  [[nodiscard]] ResultEntry open(std::size_t index) const;

 private:
  std::string path_;
  hdf5::Handle file_;
  std::vector<EntryName> entries_;
};

}  // namespace ringstream
