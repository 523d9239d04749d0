#pragma once

#include <map>
#include <string>

#include "protocol/published.hpp"
#include "storage/nexus/column.hpp"
#include "storage/nexus/records.hpp"
#include "storage/nexus/row_map.hpp"

namespace ringstream::nexus {

/// An entry's `series` group: a line for each stretch of rows, and so as a rule for each series.
class SeriesTable {
 public:
  explicit SeriesTable(hdf5::Id entry);

  void begin(const SeriesStart& start, const SeriesNotes& notes);
  /// Starts another line for the same series.
  void continue_series();
  void set_stretch(const RowMap::Stretch& stretch);
  void set_config(std::uint64_t config);
  /// Adds those of a new kind, at once, so that a file that is never finished has them too.
  void doubt(const Doubts& doubts);
  void end(const SeriesEnd& end);

  /// The index of the current line.
  [[nodiscard]] std::uint32_t line() const { return lines_ - 1; }
  void flush();

 private:
  void put_doubts();
  void put(const std::string& name, std::uint64_t number);
  void put(const std::string& name, std::string_view text);

  hdf5::Handle group_;
  std::map<std::string, Column> columns_;
  std::uint32_t lines_ = 0;
  RunId id_;
  Doubts doubts_;
  std::optional<std::uint64_t> config_;
};

}  // namespace ringstream::nexus
