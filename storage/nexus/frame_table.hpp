#pragma once

#include <map>
#include <string>

#include "reduce/recipe/recipe.hpp"
#include "storage/nexus/column.hpp"
#include "storage/nexus/records.hpp"
#include "storage/nexus/row_map.hpp"
#include "storage/nexus/series_table.hpp"

namespace ringstream::nexus {

/// What an entry's outputs share: the groups `frames` and `values`, with a row for each frame, and `series`.
class FrameTable {
 public:
  FrameTable(hdf5::Id entry, std::size_t chunk_rows);

  void begin(const SeriesStart& start, const SeriesNotes& notes);
  void set_config(std::uint64_t config);
  void doubt(const Doubts& doubts) { series_.doubt(doubts); }
  void add(const FrameInfo& frame);
  void lose(std::uint64_t frame, FrameStatus status, std::string_view reason);
  void skip(const SkippedFrames& frames);
  void end(const SeriesEnd& end);
  /// The series goes on in another entry. Returns the next frame.
  std::uint64_t hand_over();
  void flush();

  [[nodiscard]] const RowMap& rows() const { return rows_; }
  [[nodiscard]] std::uint32_t series_index() const { return series_.line(); }
  [[nodiscard]] std::size_t chunk_rows() const { return chunk_rows_; }
  [[nodiscard]] bool has_value(const std::string& name) const { return values_.contains(name); }
  /// Makes it if there is none.
  Column& value_column(const std::string& name);
  /// Links the columns that each output's `data` has.
  void link_into(hdf5::Id data) const;

 private:
  /// Gives the rows that it adds their frame numbers, and those before the frame's own this status.
  std::optional<RowMap::Place> place(std::uint64_t frame, FrameStatus gap_status);
  RowMap::Place place_or_restart(std::uint64_t frame, FrameStatus gap_status);
  void label_last_rows(std::uint64_t count, FrameStatus status);
  [[nodiscard]] FrameStatus absence() const;

  std::size_t chunk_rows_;
  hdf5::Handle group_;
  hdf5::Handle values_group_;
  Column frame_;
  Column time_;
  Column exposure_;
  Column status_;
  Column reason_;
  Column series_index_;
  Column config_;
  std::map<std::string, Column> values_;
  SeriesTable series_;
  RowMap rows_;
  std::uint64_t revision_ = 0;
  bool joining_ = false;
};

}  // namespace ringstream::nexus
