#include "storage/nexus/series_table.hpp"

#include <nlohmann/json.hpp>

#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {

SeriesTable::SeriesTable(hdf5::Id entry) : group_(create_ordered_group(entry, "series", "NXcollection")) {
  constexpr std::size_t chunk_lines = 32;
  for (const char* name : {"series", "first_frame", "first_row", "rows", "config", "expected", "joined_late",
                           "complete", "received", "reduced", "rejected", "dropped", "missing", "uncorrected"}) {
    columns_.emplace(name, Column(group_, name, DataType::uint64, {}, chunk_lines));
  }
  for (const char* name :
       {"run", "started", "source", "header", "user_data", "metadata", "end_reason", "error", "doubts"}) {
    columns_.emplace(name, Column::of_text(group_, name, 0, chunk_lines));
  }
}

void SeriesTable::begin(const SeriesStart& start, const SeriesNotes& notes) {
  id_ = start.id;
  config_.reset();
  doubts_.clear();
  continue_series();
  if (start.expected) put("expected", *start.expected);
  put("joined_late", start.joined_late ? 1 : 0);
  put("started", start.started);
  put("source", notes.source);
  put("header", start.header->fields_json);
  put("user_data", start.header->user_data_json);
  put("metadata", notes.metadata_json);
}

void SeriesTable::continue_series() {
  ++lines_;
  put("series", id_.series);
  put("run", id_.run);
  if (config_) put("config", *config_);
  put_doubts();
}

void SeriesTable::set_stretch(const RowMap::Stretch& stretch) {
  put("first_frame", stretch.first_frame);
  put("first_row", stretch.first_row);
  put("rows", stretch.rows);
}

void SeriesTable::set_config(std::uint64_t config) {
  config_ = config;
  put("config", config);
}

void SeriesTable::doubt(const Doubts& doubts) {
  const std::size_t known = doubts_.size();
  doubts_.insert(doubts.begin(), doubts.end());
  if (doubts_.size() > known) put_doubts();
}

void SeriesTable::put_doubts() {
  if (doubts_.empty()) return;
  put("doubts", nlohmann::json(doubts_).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void SeriesTable::end(const SeriesEnd& end) {
  doubt(end.doubts);
  put("end_reason", end.reason);
  put("error", end.error.value_or(""));
  put("complete", end.complete ? 1 : 0);
  put("received", end.counts.received);
  put("reduced", end.counts.reduced);
  put("rejected", end.counts.rejected);
  put("dropped", end.counts.dropped);
  put("missing", end.counts.missing);
  put("uncorrected", end.uncorrected);
}

void SeriesTable::flush() {
  for (auto& [name, column] : columns_) column.flush(lines_);
}

void SeriesTable::put(const std::string& name, std::uint64_t number) { columns_.at(name).put_number(line(), number); }

void SeriesTable::put(const std::string& name, std::string_view text) {
  if (!text.empty()) columns_.at(name).put_text(line(), text);
}

}  // namespace ringstream::nexus
